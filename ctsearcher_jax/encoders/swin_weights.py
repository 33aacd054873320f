"""Where each Swin UNETR parameter lies in MONAI's checkpoints."""

import dataclasses
import re
from collections.abc import Mapping

import numpy as np

from ctsearcher_jax.models.weights import Source

# The last of the segmentation decoder and the self-supervised heads, which no scanpath model uses.
_DROPPED = re.compile(
    r"(encoder[12]|decoder[12]|out)\.|.*\.relative_position_index$"
    r"|swinViT\.(norm|rotation_head|contrastive_head|convTrans3d|conv)\."
)
_DECODER = re.compile(r"(encoder[34]|decoder[3-5])\.")
_NAMES = (
    (r"^decoder\.levels\.(\d)\.skip\.(conv\d)", lambda match: f"encoder{int(match[1]) + 3}.layer.{match[2]}.conv"),
    (r"^decoder\.levels\.(\d)", lambda match: f"decoder{int(match[1]) + 3}"),
    (r"\.block\.(conv\d)", r".conv_block.\1.conv"),
    (r"\.enlarge\.", ".transp_conv.conv."),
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


def used_tensors(tensors: Mapping[str, np.ndarray], bottleneck: bool, decoder: bool) -> dict[str, np.ndarray]:
    prefix = "swinViT." if is_self_supervised(tensors) else ""
    renamed = {
        re.sub(r"^module\.", prefix, name).replace(".mlp.fc", ".mlp.linear"): tensor for name, tensor in tensors.items()
    }
    return {
        name: tensor
        for name, tensor in renamed.items()
        if not _DROPPED.match(name)
        and (bottleneck or not name.startswith("encoder10."))
        and (decoder or not _DECODER.match(name))
    }


def source_of(name: str) -> Source:
    sides = {"patch_embedding": 2, "enlarge": 2, "conv1": 3, "conv2": 3, "conv3": 1}
    side = sides.get(name.split(".")[-2])
    source = Source.renamed(name, _NAMES, () if side is None else (side,) * 3)
    return dataclasses.replace(source, transposed=".enlarge." in name)
