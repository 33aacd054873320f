"""Transformer layers in DETR's manner, where position codes steer the attention in every layer."""

from typing import Any

import jax.numpy as jnp
from flax import nnx
from jaxtyping import Array, Bool, Float

from ctsearcher_jax.models.layers import Init, LayerNorm, Seeds, TransformerLayer, apply_layer, fork

Tokens = Float[Array, "batch tokens width"]


class EncoderLayer(TransformerLayer):
    def __call__(self, x: Tokens, seeds: Seeds, code: Any, mask: Bool[Array, "batch tokens"] | None) -> Tokens:  # pyright: ignore[reportIncompatibleMethodOverride]
        attended = self.self_attention(x + code, x + code, values=x, key_mask=mask)
        return self.feed_forward(self.self_norm(x + self.dropped(attended, seeds, 0)), seeds)


class CrossLayer(TransformerLayer):
    """Attends to a memory, and not to itself."""

    def __call__(self, x: Tokens, seeds: Seeds, code: Any, memory: Array, memory_code: Any, mask: Array) -> Tokens:  # pyright: ignore[reportIncompatibleMethodOverride]
        attended = self.self_attention(x + code, memory + memory_code, values=memory, key_mask=mask)
        return self.feed_forward(self.self_norm(x + self.dropped(attended, seeds, 0)), seeds)


class DecoderLayer(TransformerLayer):
    """Without a causal mask. The steps' codes enter the values too, since the first input is zero."""

    def __call__(self, x: Tokens, seeds: Seeds, code: Any, memory: Array, memory_code: Any) -> Tokens:  # pyright: ignore[reportIncompatibleMethodOverride]
        assert self.cross_attention is not None and self.cross_norm is not None
        x = self.self_norm(x + self.dropped(self.self_attention(x + code, x + code), seeds, 0))
        attended = self.cross_attention(x + code, memory + memory_code, values=memory)
        return self.feed_forward(self.cross_norm(x + self.dropped(attended, seeds, 1)), seeds)


class Stack(nnx.Module):
    """Layers of one kind, then a norm. `sizes` has width, heads, feed_forward_width and remat."""

    def __init__(self, kind: type[TransformerLayer], depth: int, sizes: Any, dropout_rate: float, init: Init) -> None:
        dimensions = sizes.width, sizes.heads, sizes.feed_forward_width
        self.layers = nnx.List(kind(*dimensions, dropout_rate, init, kind is DecoderLayer) for _ in range(depth))
        self.norm, self.remat = LayerNorm(sizes.width, init), sizes.remat

    def __call__(self, x: Tokens, seeds: Seeds, *inputs: Any) -> Tokens:
        inputs = tuple(None if each is None else jnp.asarray(each) for each in inputs)
        for index, layer in enumerate(self.layers):
            x = apply_layer(layer, self.remat, x, fork(seeds, index), *inputs)
        return self.norm(x)
