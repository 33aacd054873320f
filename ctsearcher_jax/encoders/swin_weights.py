"""Where each Swin UNETR parameter lies in MONAI's checkpoints."""

import re
from collections.abc import Mapping

import numpy as np

from ctsearcher_jax.encoders.weights import Source

# The segmentation decoder and the self-supervised heads, which scanpath models do not use.
_DROPPED = re.compile(
    r"(encoder[1-4]|decoder[1-5]|out)\.|.*\.relative_position_index$"
    r"|swinViT\.(norm|rotation_head|contrastive_head|convTrans3d|conv)\."
)
_NAMES = (
    (r"^network\.patch_embedding", "swinViT.patch_embed.proj"),
    (r"^network\.stages\.(\d+)", lambda match: f"swinViT.layers{int(match[1]) + 1}.0"),
    (r"^network\.bottleneck\.(conv\d)", r"encoder10.layer.\1.conv"),
    (r"\.(qkv|proj)\.(?=\w+$)(?<!patch_embed\.proj\.)", r".attn.\1."),
    (r"\.bias_table$", ".attn.relative_position_bias_table"),
    (r"\.mlp\.first\.", ".mlp.linear1."),
    (r"\.mlp\.second\.", ".mlp.linear2."),
    (r"\.merge_norm\.", ".downsample.norm."),
    (r"\.merge\.", ".downsample.reduction."),
    (r"\.(kernel|scale)$", ".weight"),
)


def is_self_supervised(tensors: Mapping[str, np.ndarray]) -> bool:
    """MONAI's model_swinvit.pt, which has no bottleneck."""
    return any(name.startswith("module.patch_embed.") for name in tensors)


def used_tensors(tensors: Mapping[str, np.ndarray], bottleneck: bool) -> dict[str, np.ndarray]:
    prefix = "swinViT." if is_self_supervised(tensors) else ""
    renamed = {
        re.sub(r"^module\.", prefix, name).replace(".mlp.fc", ".mlp.linear"): tensor for name, tensor in tensors.items()
    }
    return {
        name: tensor
        for name, tensor in renamed.items()
        if not _DROPPED.match(name) and (bottleneck or not name.startswith("encoder10."))
    }


def source_of(name: str) -> Source:
    side = 2 if "patch_embedding" in name else 3 if "bottleneck" in name else None
    return Source.renamed(name, _NAMES, () if side is None else (side,) * 3)
