"""Multi-head attention, by the best kernel for the platform. None of them stores the matrix of weights."""

import functools
import math
from typing import Any, Literal

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float

from ctsearcher_jax.models.chunked_attention import chunked_attention
from ctsearcher_jax.models.sharding import on_each_device
from ctsearcher_jax.runtime import platform


def attention(
    query: Float[Array, "batch queries heads depth"],
    key: Float[Array, "batch keys heads depth"],
    value: Float[Array, "batch keys heads depth"],
    causal: bool,
    dtype: Any,
    key_mask: Bool[Array, "batch keys"] | None = None,
) -> Float[Array, "batch queries heads depth"]:
    """Pallas splash on a TPU and cuDNN on a GPU, both in bfloat16; otherwise chunked."""
    depth = query.shape[-1]
    query /= math.sqrt(depth)
    if key_mask is None:
        return _attend(query, key, value, causal, dtype)
    # As an extra channel, the mask needs nothing of the kernels. cuDNN wants eight of them.
    query, key, value = (jnp.pad(each, [(0, 0)] * 3 + [(0, 8)]) for each in (query, key, value))
    key = key.at[..., depth].set(jnp.where(key_mask, 0.0, -1e4)[..., None])
    return _attend(query.at[..., depth].set(1), key, value, causal, dtype)[..., :depth]


def _attend(query: Array, key: Array, value: Array, causal: bool, dtype: Any) -> Array:
    depth = query.shape[-1]
    if dtype == jnp.bfloat16 and platform() == "tpu":
        kernel = splash_attention
    elif dtype == jnp.bfloat16 and platform() == "gpu" and depth % 8 == 0 and depth <= 128 and _has_cudnn_attention():
        kernel = fused_attention
    else:
        return chunked_attention(query, key, value, causal, dtype)
    operands = (each.astype(dtype) for each in (query, key, value))
    return on_each_device(functools.partial(kernel, causal=causal))(*operands).astype(jnp.float32)


def _has_cudnn_attention() -> bool:
    device = jax.local_devices()[0]
    return "cuda" in device.client.platform_version.lower() and float(device.compute_capability) >= 8


def _padded(array: Float[Array, "batch tokens heads depth"], multiple: int) -> Float[Array, "batch padded heads depth"]:
    return jnp.pad(array, ((0, 0), (0, -array.shape[1] % multiple), (0, 0), (0, 0)))


def fused_attention(
    query: Array, key: Array, value: Array, causal: bool, implementation: Literal["cudnn", "xla"] = "cudnn"
) -> Array:
    """Takes scaled queries. cuDNN wants even lengths, so a padded token is masked."""
    query_lengths, key_lengths = (jnp.full(len(each), each.shape[1], jnp.int32) for each in (query, key))
    output = jax.nn.dot_product_attention(
        _padded(query, 2),
        _padded(key, 2),
        _padded(value, 2),
        scale=1.0,
        is_causal=causal,
        query_seq_lengths=query_lengths,
        key_value_seq_lengths=key_lengths,
        implementation=implementation,
    )
    return output[:, : query.shape[1]]


def splash_attention(query: Array, key: Array, value: Array, causal: bool, interpret: bool = False) -> Array:
    """Takes scaled queries. Lengths are padded to blocks of 128, and segment ids hide the padded keys."""
    from jax.experimental.pallas.ops.tpu import splash_attention as splash  # Slow to import.

    (_, queries, heads, _), keys = query.shape, key.shape[1]
    query, key, value = (_padded(each, 128).swapaxes(1, 2) for each in (query, key, value))
    sizes = query.shape[2], key.shape[2]
    rows, columns = (next(block for block in (512, 384, 256, 128) if size % block == 0) for size in sizes)
    blocks = splash.BlockSizes(
        block_q=rows, block_kv=columns, block_q_dkv=rows, block_kv_dkv=columns, block_q_dq=rows, block_kv_dq=columns
    )
    mask = splash.MultiHeadMask([splash.CausalMask(sizes) if causal else splash.FullMask(sizes)] * heads)
    kernel = splash.make_splash_mha_single_device(mask, block_sizes=blocks, interpret=interpret)
    segments = splash.SegmentIds(jnp.zeros(sizes[0], jnp.int32), (jnp.arange(sizes[1]) >= keys).astype(jnp.int32))
    output = jax.vmap(functools.partial(kernel, segment_ids=segments))(query, key, value)
    return jnp.asarray(output).swapaxes(1, 2)[:, :queries]
