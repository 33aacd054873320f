"""The best alignment of two strings with free gaps: the one kernel behind ScanMatch, SED and SS.

The Needleman-Wunsch matrix is swept by anti-diagonals, in strips of _LANES lanes, keeping only the
current diagonal and one strip's edge, so memory is linear. A lane holds a block of up to `block_size`
columns with the same symbol. Inside a block a row's values only grow, so the block needs one
substitution score and no sweep of its own: that is what makes strings repeated by duration cheap.
"""

import dataclasses
import typing

import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Float, Int

from ctsearcher_jax.metrics.native import as_one_kernel, call_on_cpu, for_each_bucket, read, write
from ctsearcher_jax.metrics.ragged import Ragged

_LANES = 128
BLOCK_SIZE = 16
_BUCKETS = ((128, 256), (1024, 32), (8192, 4), (65536, 1), (524288, 1))


@typing.runtime_checkable
class Substitution(typing.Protocol):
    """The reward for aligning two symbols, at most `best`."""

    @property
    def best(self) -> float: ...

    def __call__(self, first: Int[Array, "lanes"], second: Int[Array, "lanes"]) -> Float[Array, "lanes"]: ...


@dataclasses.dataclass(frozen=True)
class Nearness:
    """`best` less the distance between two bins, whose x, y and z are the symbol's low three bytes."""

    best: float

    def __call__(self, first: Int[Array, "lanes"], second: Int[Array, "lanes"]) -> Float[Array, "lanes"]:
        squared = sum((((first >> shift) & 255) - ((second >> shift) & 255)) ** 2 for shift in (0, 8, 16))
        return self.best - jnp.sqrt(jnp.asarray(squared, jnp.float32))


@dataclasses.dataclass(frozen=True)
class Equality:
    best: float
    unequal: float

    def __call__(self, first: Int[Array, "lanes"], second: Int[Array, "lanes"]) -> Float[Array, "lanes"]:
        return jnp.where(first == second, jnp.float32(self.best), jnp.float32(self.unequal))


def best_alignment(
    rows: Int[Array, "rows"],
    num_rows: Int[Array, ""],
    blocks: Int[Array, "blocks 2"],
    num_blocks: Int[Array, ""],
    substitution: Substitution,
    block_size: int,
) -> Float[Array, ""]:
    """The largest total reward over order-keeping matchings of two padded strings.

    The second string is given as blocks of (symbol, repeats), with at most `block_size` repeats.
    """
    # Totals are integers, in the finest power of two that cannot overflow. Float32 would drift.
    headroom = 2.0**30 / (substitution.best * jnp.maximum(num_rows, 1).astype(jnp.float32))
    scale = (jnp.int32(1) << (31 - lax.clz(jnp.minimum(headroom, 2.0**22).astype(jnp.int32)))).astype(jnp.float32)
    in_rows = jnp.pad(jnp.where(jnp.arange(len(rows)) < num_rows, scale, 0), _LANES + 1)
    rows = jnp.pad(rows, _LANES + 1)
    blocks = jnp.pad(jnp.where(jnp.arange(len(blocks))[:, None] < num_blocks, blocks, 0), ((0, _LANES), (0, 0)))

    def sweep(rows: Array, in_rows: Array, num_rows: Array, blocks: Array, num_blocks: Array) -> Array:
        def strip(index: Array, edge: Array) -> Array:
            # The last lane is the leftmost block, so that a diagonal reads `rows` forwards.
            symbols, repeats = read(blocks, index * _LANES, _LANES)[::-1].T
            in_block = jnp.where(jnp.arange(block_size)[:, None] >= block_size - repeats, jnp.int32(-1), 0)

            def diagonal(step: Array, totals: Array, edge: Array) -> tuple[Array, Array]:
                reward = substitution(read(rows, step + 2, _LANES), symbols) * read(in_rows, step + 2, _LANES)
                left = write(jnp.zeros(_LANES + 16, jnp.int32), totals[-1], 0)
                left = write(left, read(edge, step + _LANES, 1), _LANES)[1 : _LANES + 1]
                matched = totals[:-1] + ((reward + 0.5).astype(jnp.int32) & in_block)
                totals = jnp.concatenate([left[None], jnp.maximum(jnp.maximum(totals[1:], left), matched)])
                return totals, write(edge, totals[-1, :1], step + 1)

            def two_diagonals(pair: Array, state: tuple[Array, Array]) -> tuple[Array, Array]:
                # Two at a time let XLA alternate between buffers, where one would need a copy.
                return diagonal(2 * pair + 1, *diagonal(2 * pair, *state))

            start = jnp.zeros((block_size + 1, _LANES), jnp.int32)
            return lax.fori_loop(0, (num_rows + _LANES) // 2, two_diagonals, (start, edge))[1]

        edge = lax.fori_loop(0, -(-num_blocks // _LANES), strip, jnp.zeros(len(rows), jnp.int32))
        return read(edge, num_rows + _LANES - 1, 1)[0]

    return as_one_kernel(sweep)(rows, in_rows, num_rows, blocks, num_blocks) / scale


def _blocks(symbols: Ragged, repeats: Int[np.ndarray, "total"], block_size: int) -> Ragged:
    """Merges neighbours with the same symbol into runs, and cuts each run into blocks."""
    opens_run = (symbols.places() == 0) | (symbols.values != np.roll(symbols.values, 1))
    run_lengths = np.bincount(np.cumsum(opens_run) - 1, repeats).astype(np.int64)
    runs = Ragged(np.column_stack([symbols.values[opens_run], run_lengths]), symbols.sums(opens_run))
    num_blocks = -(-run_lengths // block_size)
    blocks = runs.repeat(num_blocks)
    blocks.values[:, 1] -= block_size * Ragged(blocks.values, num_blocks).places()
    blocks.values[:, 1] = np.minimum(blocks.values[:, 1], block_size)
    return blocks.holding(blocks.values.astype(np.int32))


def align(
    symbols: Ragged,
    pairs: Int[np.ndarray, "pairs 2"],
    substitution: Substitution,
    repeats: Int[np.ndarray, "total"] | None = None,
) -> tuple[Float[np.ndarray, "pairs"], Int[np.ndarray, "pairs 2"]]:
    """The best total of each pair of strings, and their lengths, with each symbol repeated as given."""
    rows = symbols.holding(symbols.values.astype(np.int32))
    if repeats is None:
        block_size, blocks = 1, rows.holding(np.column_stack([rows.values, np.ones_like(rows.values)]))
    else:
        block_size, blocks, rows = BLOCK_SIZE, _blocks(rows, repeats, BLOCK_SIZE), rows.repeat(repeats)
    totals = np.zeros(len(pairs))

    def work(indices: np.ndarray, batch: int, size: int) -> None:
        inputs = *rows.padded(pairs[indices, 0], batch, size), *blocks.padded(pairs[indices, 1], batch, size)
        totals[indices] = call_on_cpu(best_alignment, (substitution, block_size), *inputs)[: len(indices)]

    for_each_bucket(np.maximum(rows.lengths[pairs[:, 0]], blocks.lengths[pairs[:, 1]]), _BUCKETS, work)
    return totals, rows.lengths[pairs]


def similarity(
    symbols: Ragged,
    pairs: Int[np.ndarray, "pairs 2"],
    substitution: Substitution,
    repeats: Int[np.ndarray, "total"] | None = None,
) -> Float[np.ndarray, "pairs"]:
    """The best total as a share of the longer string's match with itself: 0 to 1, NaN if both are empty."""
    totals, lengths = align(symbols, pairs, substitution, repeats)
    with np.errstate(invalid="ignore"):
        return totals / (substitution.best * lengths.max(axis=1))


def edit_distance(symbols: Ragged, pairs: Int[np.ndarray, "pairs 2"]) -> Float[np.ndarray, "pairs"]:
    """Levenshtein's. Against deleting one string and inserting the other, a match saves 2 and a swap 1."""
    savings, lengths = align(symbols, pairs, Equality(2.0, 1.0))
    return lengths.sum(axis=1) - savings
