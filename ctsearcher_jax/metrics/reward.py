"""ScanMatch inside a training step: the same kernel, with its strings made on the device."""

import functools

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int

from ctsearcher_jax.metrics.alignment import BLOCK_SIZE, Nearness, best_alignment
from ctsearcher_jax.metrics.protocols import Protocol
from ctsearcher_jax.runtime import map_or_vmap

# Arrays need a size, so a path's gaze beyond this mean duration times the padded length is cut.
_MAX_MEAN_DURATION_MS = 3200
PaddedPaths = tuple[Float[Array, "_paths steps 3"], Float[Array, "_paths steps"], Int[Array, "_paths"]]


def _strings(symbols: Array, repeats: Array, size: int, block_size: int) -> tuple[Array, Array, Array, Array]:
    """One path as `best_alignment` takes its first string, and as it takes its second."""
    ends = jnp.minimum(jnp.cumsum(repeats), size)
    repeats = jnp.diff(ends, prepend=0)
    counts = -(-repeats // block_size)
    places = jnp.arange(size if block_size == 1 else size // block_size + len(symbols))
    owners = jnp.repeat(jnp.arange(len(symbols)), counts, total_repeat_length=len(places))
    left = repeats[owners] - block_size * (places - (jnp.cumsum(counts) - counts)[owners])
    blocks = jnp.stack([symbols[owners], jnp.clip(left, 0, block_size)], axis=-1)
    return jnp.repeat(symbols, repeats, total_repeat_length=size), ends[-1], blocks, counts.sum()


def scanmatch_matrix(
    first: PaddedPaths, second: PaddedPaths, shape: Int[Array, "3"], protocol: Protocol, with_duration: bool
) -> Float[Array, "first second"]:
    """Every path of `first` against every path of `second`, with bins that divide the volume's own extent."""
    bins, nearness = jnp.array(protocol.scanmatch_bins), Nearness(protocol.scanmatch_threshold)
    block_size = BLOCK_SIZE if with_duration else 1

    def strings(positions_vox: Array, durations_s: Array, length: Array) -> tuple[Array, ...]:
        cells = jnp.clip(((positions_vox + 0.5) * bins / shape).astype(jnp.int32), 0, bins - 1)
        milliseconds = jnp.trunc(durations_s * 1000 + 0.001)
        repeats = jnp.round(milliseconds / protocol.symbol_ms).astype(jnp.int32) if with_duration else 1
        size = len(cells) * (_MAX_MEAN_DURATION_MS // protocol.symbol_ms if with_duration else 1)
        return _strings(
            (cells << jnp.array([0, 8, 16])).sum(axis=-1), repeats * (jnp.arange(len(cells)) < length), size, block_size
        )

    rows, columns = jax.vmap(strings)(*first), jax.vmap(strings)(*second)
    align = functools.partial(best_alignment, substitution=nearness, block_size=block_size)
    totals = map_or_vmap(lambda row: map_or_vmap(lambda column: align(*row, *column), columns[2:]), rows[:2])
    return totals / (nearness.best * jnp.maximum(jnp.maximum(rows[1][:, None], columns[1]), 1))
