"""The Swin UNETR encoder (Hatamizadeh et al. 2022) on one window, as MONAI 1.4 computes it."""

import math
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from flax import nnx
from jax import lax
from jaxtyping import Array, Float, Shaped

from ctsearcher_jax.config import SwinConfig
from ctsearcher_jax.models.layers import MLP, Convolution, Dense, Init, LayerNorm, exact_gelu, normalise
from ctsearcher_jax.models.matmul import product
from ctsearcher_jax.models.softmax import SAFE_SCORE, score_bound, softmax_mean, with_ones
from ctsearcher_jax.runtime import map_or_vmap, platform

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


def _wrapped(side: int, size: int, shift: int) -> Float[np.ndarray, "windows tokens 3"]:
    """For each axis, whether the roll brought a token round from the far side."""
    return _partition(np.moveaxis(np.indices((side,) * 3) >= side - shift, 0, -1), size).astype(np.float32)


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
        self,
        x: Float[Array, "tokens width"],
        bias: Float[Array, "heads tokens tokens"],
        largest_bias: Array,
        wrapped: Float[Array, "tokens 3"] | None,
    ) -> Float[Array, "tokens width"]:
        query, key, value = self.qkv(x).reshape(len(x), 3, self.heads, -1).transpose(1, 2, 0, 3)
        query /= math.sqrt(query.shape[-1])
        largest_score = score_bound(query, key) + largest_bias
        if wrapped is not None:
            # Tokens from opposite sides must not see each other. As extra channels, the mask costs no pass.
            sides = jnp.broadcast_to(jnp.concatenate([wrapped, 1 - wrapped], axis=-1), (self.heads, len(x), 6))
            query, key = (
                jnp.concatenate([query, sides], axis=-1),
                jnp.concatenate([key, _MASKED * (1 - sides)], axis=-1),
            )

        def mix(subtract_highest: bool) -> Array:
            # Heads of 16 gain nothing from bfloat16, and would lose accuracy.
            scores = product("hqd,hkd->hqk", query, key, jnp.float32) + bias
            scores -= lax.stop_gradient(scores.max(axis=-1, keepdims=True)) if subtract_highest else 0
            return softmax_mean(scores, with_ones(value), jnp.float32)[0].swapaxes(0, 1).reshape(x.shape)

        if platform() != "cpu":
            return mix(True)
        return lax.cond(largest_score < SAFE_SCORE, lambda: mix(False), lambda: mix(True))

    def _add_update(
        self, x: Float[Array, "tokens width"], attended: Float[Array, "tokens width"]
    ) -> Float[Array, "tokens width"]:
        x += self.proj(attended)
        return x + self.mlp(self.norm2(x))

    def __call__(self, x: Float[Array, "x y z width"]) -> Float[Array, "x y z width"]:
        side, width = len(x), x.shape[-1]
        size = min(side, self.window)
        shift, padded_side = size // 2 if self.shifted and side > self.window else 0, side + -side % size
        bias, largest_bias = self._position_bias(size**3), jnp.abs(self.bias_table.get_value()).max()

        def in_windows(array: Any) -> Any:
            xp = array.__array_namespace__()
            return _partition(xp.roll(xp.pad(array, [(0, padded_side - side)] * 3 + [(0, 0)]), -shift, (0, 1, 2)), size)

        def update(window: Array, is_real: Array, wrapped: Array | None) -> Array:
            # The padding is zeros after the norm, and is attended to, unmasked, as in training.
            return self._add_update(window, self._attend(self.norm1(window) * is_real, bias, largest_bias, wrapped))

        def update_uniform(window: Array, *_: Any) -> Array:
            value = self.qkv(self.norm1(window[:1]))[:, 2 * width :]
            return jnp.broadcast_to(self._add_update(window[:1], value), window.shape)

        def one_window(inputs: tuple[Any, ...]) -> Array:
            if platform() != "cpu":
                return update(*inputs)
            # In air all tokens are equal, and so any weighted mean of their values is that value.
            return lax.cond((inputs[0] == inputs[0][0]).all() & (inputs[1] > 0).all(), update_uniform, update, *inputs)

        inputs = (
            in_windows(x),
            in_windows(np.ones((side, side, side, 1), np.float32)),
            _wrapped(padded_side, size, shift) if shift else None,
        )
        windows = map_or_vmap(jax.checkpoint(one_window), inputs)
        return jnp.roll(_reassemble(windows, size, padded_side), shift, (0, 1, 2))[:side, :side, :side]


class SwinStage(nnx.Module):
    def __init__(self, width: int, heads: int, window: int, init: Init) -> None:
        self.blocks = nnx.List(SwinBlock(width, heads, window, shifted, init) for shifted in (False, True))
        self.merge_norm, self.merge = (LayerNorm(8 * width, init), Dense(8 * width, 2 * width, init, bias=False))

    def __call__(self, x: Float[Array, "x y z width"]) -> Float[Array, "i j k double_width"]:
        for block in self.blocks:
            x = block(x)
        merged = jnp.concatenate([x[i::2, j::2, k::2] for i, j, k in _MERGED_OFFSETS], axis=-1)
        return self.merge(self.merge_norm(merged))


class ResidualBlock(nnx.Module):
    """MONAI's UnetResBlock, with instance norms."""

    def __init__(self, inputs: int, outputs: int, init: Init) -> None:
        self.conv1, self.conv2 = (Convolution(width, outputs, init, bias=False) for width in (inputs, outputs))
        self.conv3 = Dense(inputs, outputs, init, bias=False) if inputs != outputs else None

    def __call__(self, x: Float[Array, "x y z inputs"]) -> Float[Array, "x y z outputs"]:
        def convolve(layer: Dense, x: Array) -> Array:
            return normalise(layer(x), axis=(0, 1, 2))

        residual = x if self.conv3 is None else convolve(self.conv3, x)
        return jax.nn.leaky_relu(convolve(self.conv2, jax.nn.leaky_relu(convolve(self.conv1, x))) + residual)


class SwinNetwork(nnx.Module):
    def __init__(self, config: SwinConfig, init: Init) -> None:
        widths = [config.feature_size * 2**stage for stage in range(len(config.heads) + 1)]
        self.patch_embedding = Dense(8, widths[0], init)
        self.patch_embedding.bias = init.normal(0.1, widths[0])  # With none, normalising erases brightness.
        self.stages = nnx.List(
            SwinStage(width, heads, config.attention_window, init)
            for width, heads in zip(widths[:-1], config.heads, strict=True)
        )
        self.bottleneck = ResidualBlock(widths[-1], widths[-1], init) if config.bottleneck else None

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
