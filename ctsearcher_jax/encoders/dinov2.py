"""DINOv2-small (Oquab et al. 2023), with the table of its tensors in the transformers checkpoint."""

from collections.abc import Mapping
from typing import Any

import jax.numpy as jnp
import numpy as np
from flax import nnx
from jaxtyping import Array, Float

from ctsearcher_jax.config import Dinov2Config
from ctsearcher_jax.encoders.image import ImageEncoder
from ctsearcher_jax.models import weights
from ctsearcher_jax.models.layers import MLP, Attention, Dense, Init, LayerNorm, exact_gelu

_WIDTH, _HEADS, _DEPTH, _PATCH, _TRAINED_GRID, _EPSILON = 384, 6, 12, 14, 37, 1e-6
_NAMES = (
    (r"^patch_embedding", "embeddings.patch_embeddings.projection"),
    (r"^(cls_token|position_embeddings)", r"embeddings.\1"),
    (r"^blocks", "encoder.layer"),
    (r"\.(query|key|value)\.", r".attention.\1."),
    (r"\.output\.", ".output.dense."),
    (r"\.first\.", ".fc1."),
    (r"\.second\.", ".fc2."),
    (r"(layer_scale\d)$", r"\1.lambda1"),
    (r"\.(kernel|scale)$", ".weight"),
)


def _bicubic_matrix(size: int) -> Float[np.ndarray, "size trained"]:
    """PyTorch's bicubic interpolation, whose kernel is sharper than JAX's, from the grid of training."""
    centres = (np.arange(size)[:, None] + 0.5) * _TRAINED_GRID / size - 0.5
    taps = np.floor(centres).astype(int) + np.arange(-1, 3)
    gap, a = np.abs(taps - centres), -0.75
    kernel = np.where(gap <= 1, ((a + 2) * gap - (a + 3)) * gap**2 + 1, a * (((gap - 5) * gap + 8) * gap - 4))
    matrix = np.zeros((size, _TRAINED_GRID), np.float32)
    np.add.at(matrix, (np.arange(size)[:, None], taps.clip(0, _TRAINED_GRID - 1)), kernel)
    return matrix


class _Block(nnx.Module):
    def __init__(self, init: Init) -> None:
        self.norm1, self.norm2 = (LayerNorm(_WIDTH, init, _EPSILON) for _ in range(2))
        self.layer_scale1, self.layer_scale2 = (init.constant(1, _WIDTH) for _ in range(2))
        self.attention = Attention(_WIDTH, _HEADS, init)
        self.mlp = MLP(_WIDTH, 4 * _WIDTH, _WIDTH, init, exact_gelu)

    def __call__(self, x: Float[Array, "1 tokens width"]) -> Float[Array, "1 tokens width"]:
        normed = self.norm1(x)
        x += self.layer_scale1.get_value() * self.attention(normed, normed)
        return x + self.layer_scale2.get_value() * self.mlp(self.norm2(x))


class Dinov2(ImageEncoder):
    config_type = Dinov2Config

    def __init__(self, config: Dinov2Config, init: Init) -> None:
        super().__init__(config, init.dtype, _PATCH)
        self.channels = _WIDTH * len(config.layers)
        self.patch_embedding = Dense(3 * _PATCH**2, _WIDTH, init)
        self.cls_token = init.normal(0.02, 1, 1, _WIDTH)
        self.position_embeddings = init.normal(0.02, 1, 1 + _TRAINED_GRID**2, _WIDTH)
        self.blocks = nnx.List(_Block(init) for _ in range(_DEPTH))
        self.layernorm = LayerNorm(_WIDTH, init, _EPSILON)

    @classmethod
    def pretrained(cls, config: Dinov2Config, tensors: Mapping[str, np.ndarray], dtype: Any) -> "Dinov2":
        encoder = cls(config, Init(None, dtype))
        used = {name: tensor for name, tensor in tensors.items() if name != "embeddings.mask_token"}
        weights.load_into(
            encoder,
            used,
            lambda name: weights.Source.renamed(name, _NAMES, (_PATCH, _PATCH) if "patch" in name else ()),
        )
        return encoder

    def __call__(self, prepared: Float[Array, "x y 1 3"]) -> Float[Array, "i j 1 channels"]:
        columns, rows = prepared.shape[0] // _PATCH, prepared.shape[1] // _PATCH
        patches = prepared.reshape(columns, _PATCH, rows, _PATCH, 3).transpose(0, 2, 3, 1, 4)
        positions = self.position_embeddings.get_value()
        trained = positions[0, 1:].reshape(_TRAINED_GRID, _TRAINED_GRID, _WIDTH)
        resized = jnp.einsum(
            "rcw,xc,yr->xyw", trained, _bicubic_matrix(columns), _bicubic_matrix(rows), precision="highest"
        )
        tokens = self.patch_embedding(patches.reshape(columns, rows, -1)) + resized
        outputs = [
            jnp.concatenate([self.cls_token.get_value() + positions[:, :1], tokens.reshape(1, -1, _WIDTH)], axis=1)
        ]
        for block in self.blocks:
            outputs.append(block(outputs[-1]))
        chosen = [self.layernorm(outputs[layer])[0, 1:] for layer in self.config.layers]
        return jnp.concatenate(chosen, axis=-1).reshape(columns, rows, 1, -1)
