"""The Swin UNETR encoder (Hatamizadeh et al. 2022) on one window, as MONAI 1.4 computes it."""

import math
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from flax import nnx
from jax import lax
from jaxtyping import Array, Float, Int, Shaped

from ctsearcher_jax.config import SwinConfig
from ctsearcher_jax.models.layers import MLP, Dense, Init, LayerNorm, exact_gelu, normalise
from ctsearcher_jax.models.matmul import product
from ctsearcher_jax.runtime import map_or_vmap

# Two offsets repeat and two are missing. The published weights were trained so, and MONAI 1.5's
# mended order gives other features from them.
_MERGED_OFFSETS = ((0, 0, 0), (1, 0, 0), (0, 1, 0), (0, 0, 1), (1, 0, 1), (0, 1, 0), (0, 0, 1), (1, 1, 1))
_MASKED = -100.0


def _partition(x: Shaped[Any, "x y z channels"], size: int) -> Shaped[Any, "windows tokens channels"]:
    count = len(x) // size
    blocks = x.reshape(count, size, count, size, count, size, -1).transpose(0, 2, 4, 1, 3, 5, 6)
    return blocks.reshape(count**3, size**3, -1)


def _reassemble(
    windows: Float[Array, "windows tokens channels"], size: int, side: int
) -> Float[Array, "x y z channels"]:
    count = side // size
    blocks = windows.reshape(count, count, count, size, size, size, -1).transpose(0, 3, 1, 4, 2, 5, 6)
    return blocks.reshape(side, side, side, -1)


def _regions(side: int, size: int, shift: int) -> Int[np.ndarray, "windows tokens"]:
    """Labels the stretches that a roll brings together in one window, and that must not see each other."""
    labels = np.digitize(np.arange(side), [side - size, side - shift]).astype(np.int32)
    return _partition((9 * labels[:, None, None] + 3 * labels[:, None] + labels)[..., None], size)[..., 0]


class SwinBlock(nnx.Module):
    def __init__(self, width: int, heads: int, window: int, shifted: bool, init: Init) -> None:
        self.norm1, self.norm2 = LayerNorm(width, init), LayerNorm(width, init)
        self.qkv, self.proj = Dense(width, 3 * width, init), Dense(width, width, init)
        self.bias_table = init.normal(0.02, (2 * window - 1) ** 3, heads)
        self.mlp = MLP(width, 4 * width, width, init, exact_gelu)
        self.heads, self.window, self.shifted = heads, window, shifted

    def _position_bias(self, tokens: int) -> Float[Array, "heads tokens tokens"]:
        """A map smaller than the window takes the top left of the full window's index, as MONAI does."""
        span = 2 * self.window - 1
        places = np.indices((self.window,) * 3).reshape(3, -1).T[:tokens] @ (span * span, span, 1)
        index = jnp.asarray(places[:, None] + span**3 // 2, jnp.int32) - places.astype(np.int32)
        return jnp.take(self.bias_table.get_value().T, index, axis=1, mode="clip")

    def _attend(
        self, windows: Float[Array, "windows tokens width"], regions: Int[np.ndarray, "windows tokens"] | None
    ) -> Float[Array, "windows tokens width"]:
        tokens, width = windows.shape[1:]
        bias = self._position_bias(tokens)

        def one_window(inputs: tuple[Array, Array | None]) -> Array:
            window, region = inputs
            query, key, value = self.qkv(window).reshape(tokens, 3, self.heads, -1).transpose(1, 2, 0, 3)
            # Heads of 16 gain nothing from bfloat16, and would lose accuracy.
            scores = product("hqd,hkd->hqk", query / math.sqrt(query.shape[-1]), key, jnp.float32) + bias
            if region is not None:
                scores += jnp.where(region[:, None] == region, 0, _MASKED)
            weights = jnp.exp(scores - lax.stop_gradient(scores.max(axis=-1, keepdims=True)))
            mixed = product("hqk,hkd->hqd", weights, value, jnp.float32) / weights.sum(axis=-1, keepdims=True)
            return mixed.swapaxes(0, 1).reshape(tokens, width)

        return self.proj(map_or_vmap(jax.checkpoint(one_window), (windows, regions)))

    def __call__(self, x: Float[Array, "x y z width"]) -> Float[Array, "x y z width"]:
        side = len(x)
        size = min(side, self.window)
        shift = size // 2 if self.shifted and side > self.window else 0
        # The padding is attended to, unmasked, as in training.
        padded = jnp.pad(self.norm1(x), [(0, -side % size)] * 3 + [(0, 0)])
        windows = _partition(jnp.roll(padded, -shift, (0, 1, 2)), size)
        attended = self._attend(windows, _regions(len(padded), size, shift) if shift else None)
        x += jnp.roll(_reassemble(attended, size, len(padded)), shift, (0, 1, 2))[:side, :side, :side]
        return x + self.mlp(self.norm2(x))


class SwinStage(nnx.Module):
    def __init__(self, width: int, heads: int, window: int, init: Init) -> None:
        self.blocks = nnx.List(SwinBlock(width, heads, window, shifted, init) for shifted in (False, True))
        self.merge_norm, self.merge = (LayerNorm(8 * width, init), Dense(8 * width, 2 * width, init, bias=False))

    def __call__(self, x: Float[Array, "x y z width"]) -> Float[Array, "i j k double_width"]:
        for block in self.blocks:
            x = block(x)
        merged = jnp.concatenate([x[i::2, j::2, k::2] for i, j, k in _MERGED_OFFSETS], axis=-1)
        return self.merge(self.merge_norm(merged))


class Bottleneck(nnx.Module):
    """MONAI's `encoder10`. On a map this small a 3x3x3 convolution is fastest as one matrix product."""

    def __init__(self, width: int, init: Init) -> None:
        self.conv1, self.conv2 = (Dense(27 * width, width, init, bias=False) for _ in range(2))

    def __call__(self, x: Float[Array, "x y z width"]) -> Float[Array, "x y z width"]:
        def convolve(layer: Dense, x: Array) -> Array:
            padded, side = jnp.pad(x, [(1, 1)] * 3 + [(0, 0)]), len(x)
            patches = [padded[i : i + side, j : j + side, k : k + side] for i, j, k in np.ndindex(3, 3, 3)]
            return normalise(layer(jnp.concatenate(patches, axis=-1)), axis=(0, 1, 2))

        return jax.nn.leaky_relu(convolve(self.conv2, jax.nn.leaky_relu(convolve(self.conv1, x))) + x)


class SwinNetwork(nnx.Module):
    def __init__(self, config: SwinConfig, init: Init) -> None:
        widths = [config.feature_size * 2**stage for stage in range(len(config.heads) + 1)]
        self.patch_embedding = Dense(8, widths[0], init)
        self.patch_embedding.bias = init.normal(0.1, widths[0])  # With none, normalising erases brightness.
        self.stages = nnx.List(
            SwinStage(width, heads, config.attention_window, init)
            for width, heads in zip(widths[:-1], config.heads, strict=True)
        )
        self.bottleneck = Bottleneck(widths[-1], init) if config.bottleneck else None

    def stage_outputs(self, window: Float[Array, "x y z 1"]) -> list[Float[Array, "..."]]:
        """The embedding and each stage's output, normalised. The trunk goes on from the raw values."""
        half = len(window) // 2
        outputs = [self.patch_embedding(_partition(window, 2).reshape(half, half, half, 8))]
        for stage in self.stages:
            outputs.append(stage(outputs[-1]))
        return [normalise(output) for output in outputs]

    def __call__(self, window: Float[Array, "x y z 1"]) -> Float[Array, "i j k channels"]:
        last = self.stage_outputs(window)[-1]
        return last if self.bottleneck is None else self.bottleneck(last)
