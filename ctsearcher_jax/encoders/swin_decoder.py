"""Swin UNETR's decoder, down to a cell for every 4 voxels."""

from collections.abc import Sequence

import jax.numpy as jnp
from flax import nnx
from jaxtyping import Array, Float

from ctsearcher_jax.config import SwinConfig
from ctsearcher_jax.encoders.swin import ResidualBlock
from ctsearcher_jax.models.layers import Dense, Init

STRIDE = 4


class _UpBlock(nnx.Module):
    """MONAI's UnetrUpBlock, with the block that its skip connection passes first. The deepest has none."""

    def __init__(self, width: int, refines_skip: bool, init: Init) -> None:
        self.skip = ResidualBlock(width, width, init) if refines_skip else None
        self.enlarge = Dense(2 * width, 8 * width, init, bias=False)  # A transposed convolution of side and stride 2.
        self.block = ResidualBlock(2 * width, width, init)

    def __call__(
        self, x: Float[Array, "i j k double_width"], skip: Float[Array, "x y z width"]
    ) -> Float[Array, "x y z width"]:
        enlarged = self.enlarge(x).reshape(*x.shape[:3], 2, 2, 2, -1).transpose(0, 3, 1, 4, 2, 5, 6).reshape(skip.shape)
        return self.block(jnp.concatenate([enlarged, skip if self.skip is None else self.skip(skip)], axis=-1))


class SwinDecoder(nnx.Module):
    def __init__(self, config: SwinConfig, init: Init) -> None:
        levels = range(1, len(config.heads))
        self.levels = nnx.List(_UpBlock(config.feature_size * 2**level, level != levels[-1], init) for level in levels)

    def __call__(
        self, bottleneck: Float[Array, "i j k channels"], stage_outputs: Sequence[Array]
    ) -> Float[Array, "x y z width"]:
        x = bottleneck
        for block, skip in reversed(list(zip(self.levels, stage_outputs[1:-1], strict=True))):
            x = block(x, skip)
        return x
