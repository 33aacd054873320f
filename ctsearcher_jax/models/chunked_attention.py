"""Attention in plain JAX, a head and a few hundred queries at a time. The weights are never stored."""

import functools
from typing import Any

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Float

from ctsearcher_jax.models.matmul import product
from ctsearcher_jax.models.softmax import SAFE_SCORE, fast_exp, score_bound, softmax_mean, with_ones

# A chunk's scores for one head stay in the CPU's cache.
_QUERIES_PER_CHUNK = 520
_FEW_KEYS = 1024  # Up to here, bounding the scores costs as much as finding the highest.


def _split(array: Float[Array, "batch queries heads depth"]) -> Float[Array, "heads chunks batch size depth"]:
    batch, queries, heads, depth = array.shape
    chunks = -(-queries // _QUERIES_PER_CHUNK)
    padded = jnp.pad(array, ((0, 0), (0, -queries % chunks), (0, 0), (0, 0)))
    return padded.reshape(batch, chunks, -1, heads, depth).transpose(3, 1, 0, 2, 4)


def _join(
    array: Float[Array, "heads chunks batch size depth"], queries: int
) -> Float[Array, "batch queries heads depth"]:
    heads, _, batch, _, depth = array.shape
    return array.transpose(2, 1, 3, 0, 4).reshape(batch, -1, heads, depth)[:, :queries]


def _scores(query: Array, transposed_key: Array, chunk: Array, causal: bool) -> Float[Array, "batch size keys"]:
    scores = product("bqd,bdk->bqk", query, transposed_key, query.dtype)
    if not causal:
        return scores
    _, size, keys = scores.shape
    return jnp.where(chunk * size + jnp.arange(size)[:, None] >= jnp.arange(keys), scores, -1e30)


@functools.partial(jax.custom_vjp, nondiff_argnums=(3, 4))
def chunked_attention(query: Array, key: Array, value: Array, causal: bool, dtype: Any) -> Array:
    """Takes scaled queries, and arrays of (batch, tokens, heads, depth)."""
    return _forward(query, key, value, causal, dtype)[0]


def _forward(query: Array, key: Array, value: Array, causal: bool, dtype: Any) -> tuple[Array, tuple[Array, ...]]:
    num_queries = query.shape[1]
    query, key, value = _split(query.astype(dtype)), key.astype(dtype), value.astype(dtype)

    def head(inputs: tuple[Array, Array, Array]) -> tuple[Array, Array]:
        queries, transposed_key, value = inputs

        def chunk(subtract_highest: bool, inputs: tuple[Array, Array]) -> tuple[Array, Array]:
            scores = _scores(inputs[0], transposed_key, inputs[1], causal)
            highest = scores.max(axis=-1, keepdims=True) if subtract_highest else 0
            mean, total = softmax_mean(scores - highest, value, dtype)
            return mean, highest + jnp.log(total)

        def chunks(subtract_highest: bool) -> tuple[Array, Array]:
            return lax.map(functools.partial(chunk, subtract_highest), (queries, jnp.arange(len(queries))))

        if value.shape[1] <= _FEW_KEYS:
            return chunks(True)
        is_safe = (
            score_bound(queries.reshape(-1, queries.shape[-1]), transposed_key.mT.reshape(-1, queries.shape[-1]))
            < SAFE_SCORE
        )
        return lax.cond(is_safe, lambda: chunks(False), lambda: chunks(True))

    output, log_total = lax.map(head, (query, key.transpose(2, 0, 3, 1), with_ones(value.transpose(2, 0, 1, 3))))
    return _join(output, num_queries), (query, key, value, output, log_total)


def _backward(causal: bool, dtype: Any, saved: tuple[Array, ...], gradient: Array) -> tuple[Array, Array, Array]:
    """Recomputes each chunk's weights. Every product has its left operand laid out as the fast kernel wants."""
    query, key, value, output, log_total = saved
    num_queries, gradient = gradient.shape[1], _split(gradient)
    mean_effect = (gradient * output).sum(axis=-1, keepdims=True)
    gradient = gradient.astype(dtype)

    def head(inputs: tuple[Any, ...]) -> tuple[tuple[Array, Array], Array]:
        key, transposed_key, transposed_value, per_chunk = inputs

        def chunk(sums: tuple[Array, Array], inputs: tuple[Array, ...]) -> tuple[tuple[Array, Array], Array]:
            index, query, transposed_query, gradient, transposed_gradient, log_total, mean_effect = inputs
            weights = fast_exp(_scores(query, transposed_key, index, causal) - log_total)
            score_gradient = weights * (product("bqd,bdk->bqk", gradient, transposed_value, dtype) - mean_effect)
            key_gradient = sums[0] + product("bdq,bqk->bdk", transposed_query, score_gradient, dtype)
            value_gradient = sums[1] + product("bdq,bqk->bdk", transposed_gradient, weights, dtype)
            return (key_gradient, value_gradient), product("bqk,bkd->bqd", score_gradient, key, dtype)

        zeros = jnp.zeros(transposed_key.shape, jnp.float32)
        return lax.scan(chunk, (zeros, zeros), (jnp.arange(query.shape[1]), *per_chunk))

    per_chunk = (query, query.mT, gradient, gradient.mT, log_total, mean_effect)
    per_head = (key.transpose(2, 0, 1, 3), key.transpose(2, 0, 3, 1), value.transpose(2, 0, 3, 1), per_chunk)
    (key_gradient, value_gradient), query_gradient = lax.map(head, per_head)
    return (
        _join(query_gradient, num_queries),
        key_gradient.transpose(1, 3, 0, 2),
        value_gradient.transpose(1, 3, 0, 2),
    )


chunked_attention.defvjp(_forward, _backward)
