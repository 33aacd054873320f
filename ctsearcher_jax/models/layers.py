"""Layers that the models and encoders share."""

import copy
import math
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from flax import nnx
from jaxtyping import Array, Bool, Float, UInt32

from ctsearcher_jax.errors import InputError
from ctsearcher_jax.models.attention import attention
from ctsearcher_jax.models.matmul import matmul

# One per example, so that its noise does not depend on the batch or device that it lands in. None: no noise.
Seeds = UInt32[Array, "batch"] | None


class Init:
    """Makes parameters on the host, from where each device takes its shard, and names the compute type.

    NumPy draws them at once, where compiling JAX's initialisers takes seconds. Without a seed they are
    zeros, for stored values to replace.
    """

    def __init__(self, seed: int | None, dtype: Any = jnp.float32) -> None:
        self._rng = None if seed is None else np.random.default_rng(seed)
        self.dtype = dtype

    def computing_in(self, dtype: Any) -> "Init":
        """The same stream of numbers, for layers with another compute type."""
        other = copy.copy(self)
        other.dtype = dtype
        return other

    def constant(self, value: Any, *shape: int) -> nnx.Param:
        return nnx.Param(np.full(shape, value, np.float32))

    def normal(self, std: float, *shape: int) -> nnx.Param:
        if self._rng is None:
            return nnx.Param(np.zeros(shape, np.float32))
        return nnx.Param(np.float32(std) * self._rng.standard_normal(shape, np.float32))

    def xavier(self, inputs: int, outputs: int, gain: float = 1.0) -> nnx.Param:
        return self.normal(gain * math.sqrt(2 / (inputs + outputs)), inputs, outputs)


def _scramble(bits: UInt32[Array, "..."]) -> UInt32[Array, "..."]:
    """MurmurHash3's finaliser. It fuses into its consumer, where threefry costs a sixth of a CPU step."""
    bits = (bits ^ (bits >> 16)) * np.uint32(0x85EBCA6B)
    bits = (bits ^ (bits >> 13)) * np.uint32(0xC2B2AE35)
    return bits ^ (bits >> 16)


def fork(seeds: Seeds, branch: int) -> Seeds:
    """Seeds for one use, independent of those for any other `branch`."""
    return None if seeds is None else _scramble(seeds + np.uint32((branch + 1) * 0x9E3779B9 % 2**32))


def dropout(x: Float[Array, "batch *rest"], rate: float, seeds: Seeds) -> Float[Array, "batch *rest"]:
    if seeds is None or rate == 0:
        return x
    places = jnp.arange(math.prod(x.shape[1:]), dtype=jnp.uint32) * np.uint32(0x9E3779B1)
    bits = _scramble(places ^ seeds[:, None]).reshape(x.shape)
    return jnp.where(bits >= np.uint32(rate * 2**32), x * (1 / (1 - rate)), 0)


def normalise(
    x: Float[Array, "*shape"], axis: int | tuple[int, ...] = -1, epsilon: float = 1e-5
) -> Float[Array, "*shape"]:
    centred = x - x.mean(axis, keepdims=True)
    return centred * jax.lax.rsqrt((centred * centred).mean(axis, keepdims=True) + epsilon)


def sinusoidal_encoding(grid: tuple[int, ...], width: int) -> Float[np.ndarray, "cells width"]:
    """Equations 1-3 of CT-ScanGaze: a third of the width for each axis, whose positions span 0 to 2 pi."""
    pairs = width // 6
    frequencies = np.exp(-np.arange(pairs) * math.log(10_000) / pairs)
    positions = np.stack(np.meshgrid(*(np.linspace(0, 2 * np.pi, size) for size in grid), indexing="ij"), -1)
    angles = positions[..., None] * frequencies
    code = np.stack([np.sin(angles), np.cos(angles)], axis=-1).reshape(math.prod(grid), 6 * pairs)
    return np.pad(code, ((0, 0), (0, width - 6 * pairs))).astype(np.float32)


def apply_layer(layer: Callable[..., Array], remat: bool, *inputs: Any) -> Array:
    return nnx.remat(type(layer).__call__)(layer, *inputs) if remat else layer(*inputs)


class Dense(nnx.Module):
    def __init__(self, inputs: int, outputs: int, init: Init, bias: bool = True, gain: float = 1.0) -> None:
        self.kernel = init.xavier(inputs, outputs, gain)
        self.bias = init.constant(0, outputs) if bias else None
        self.dtype = init.dtype

    def __call__(self, x: Float[Array, "*rows inputs"]) -> Float[Array, "*rows outputs"]:
        y: Any = matmul(x, jnp.asarray(self.kernel.get_value()), self.dtype)
        return y if self.bias is None else y + self.bias.get_value()


class Convolution(Dense):
    """Of side 3, on one zero-padded map, as a single matrix product."""

    def __init__(self, inputs: int, outputs: int, init: Init, axes: int = 3, bias: bool = True) -> None:
        super().__init__(3**axes * inputs, outputs, init, bias)

    def __call__(self, x: Float[Array, "*grid inputs"]) -> Float[Array, "*grid outputs"]:
        grid = x.shape[:-1]
        padded = jnp.pad(x, [(1, 1)] * len(grid) + [(0, 0)])
        windows = (tuple(map(slice, start, np.add(start, grid))) for start in np.ndindex(*(3,) * len(grid)))
        return super().__call__(jnp.concatenate([padded[window] for window in windows], axis=-1))


def doubled(x: Float[Array, "..."], axes: int) -> Float[Array, "..."]:
    """Enlarges the leading axes by nearest neighbour."""
    for axis in range(axes):
        x = jnp.repeat(x, 2, axis)
    return x


class LayerNorm(nnx.Module):
    def __init__(self, width: int, init: Init, epsilon: float = 1e-5) -> None:
        self.scale, self.bias = init.constant(1, width), init.constant(0, width)
        self.epsilon = epsilon

    def __call__(self, x: Float[Array, "*rows width"]) -> Float[Array, "*rows width"]:
        return normalise(x, epsilon=self.epsilon) * self.scale.get_value() + self.bias.get_value()


def exact_gelu(x: Float[Array, "*shape"]) -> Float[Array, "*shape"]:
    return 0.5 * x * (1 + jax.lax.erf(x * math.sqrt(0.5)))


class MLP(nnx.Module):
    def __init__(
        self,
        inputs: int,
        hidden: int,
        outputs: int,
        init: Init,
        activation: Callable[[Array], Array] = jax.nn.relu,
        dropout_rate: float = 0.0,
        gain: float = 1.0,
    ) -> None:
        self.first, self.second = Dense(inputs, hidden, init), Dense(hidden, outputs, init, gain=gain)
        self.activation, self.dropout_rate = activation, dropout_rate

    def __call__(self, x: Float[Array, "*rows inputs"], seeds: Seeds = None) -> Float[Array, "*rows outputs"]:
        return self.second(dropout(self.activation(self.first(x)), self.dropout_rate, seeds))


class Attention(nnx.Module):
    def __init__(self, width: int, heads: int, init: Init) -> None:
        if width % heads:
            raise InputError(f"a network's width ({width}) must be a multiple of its heads ({heads})")
        # The gain gives each the spread of one fused (width, 3 width) Xavier matrix.
        self.query, self.key, self.value = (Dense(width, width, init, gain=math.sqrt(0.5)) for _ in range(3))
        self.output = Dense(width, width, init)
        self.heads, self.dtype = heads, init.dtype

    def __call__(
        self,
        x: Float[Array, "batch queries width"],
        memory: Float[Array, "batch keys width"],
        causal: bool = False,
        values: Float[Array, "batch keys width"] | None = None,
        key_mask: Bool[Array, "batch keys"] | None = None,
    ) -> Float[Array, "batch queries width"]:
        projections = self.query(x), self.key(memory), self.value(memory if values is None else values)
        query, key, value = (each.reshape(*each.shape[:2], self.heads, -1) for each in projections)
        return self.output(attention(query, key, value, causal, self.dtype, key_mask).reshape(x.shape))


class TransformerLayer(nnx.Module):
    """Post-norm. As a decoder layer, its self-attention is causal and it also attends to a memory."""

    def __init__(
        self,
        width: int,
        heads: int,
        hidden: int,
        dropout_rate: float,
        init: Init,
        decoder: bool = False,
        activation: Callable[[Array], Array] = jax.nn.relu,
        epsilon: float = 1e-5,
    ) -> None:
        self.self_attention, self.self_norm = Attention(width, heads, init), LayerNorm(width, init, epsilon)
        self.cross_attention = Attention(width, heads, init) if decoder else None
        self.cross_norm = LayerNorm(width, init, epsilon) if decoder else None
        self.mlp = MLP(width, hidden, width, init, activation, dropout_rate)
        self.mlp_norm = LayerNorm(width, init, epsilon)
        self.dropout_rate = dropout_rate

    def dropped(self, update: Array, seeds: Seeds, branch: int) -> Array:
        return dropout(update, self.dropout_rate, fork(seeds, branch))

    def feed_forward(self, x: Float[Array, "batch tokens width"], seeds: Seeds) -> Float[Array, "batch tokens width"]:
        return self.mlp_norm(x + self.dropped(self.mlp(x, fork(seeds, 2)), seeds, 3))

    def __call__(
        self,
        x: Float[Array, "batch tokens width"],
        seeds: Seeds,
        memory: Float[Array, "batch keys width"] | None = None,
    ) -> Float[Array, "batch tokens width"]:
        x = self.self_norm(x + self.dropped(self.self_attention(x, x, causal=memory is not None), seeds, 0))
        if self.cross_attention is not None and self.cross_norm is not None and memory is not None:
            x = self.cross_norm(x + self.dropped(self.cross_attention(x, memory), seeds, 1))
        return self.feed_forward(x, seeds)
