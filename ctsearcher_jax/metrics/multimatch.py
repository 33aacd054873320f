"""MultiMatch (Dewhurst et al. 2012): five similarities along the cheapest alignment of two paths' saccades."""

import jax.numpy as jnp
import numpy as np
from jax import lax
from jaxtyping import Array, Float, Int

from ctsearcher_jax.metrics.native import as_one_kernel, call_on_cpu, for_each_bucket, read, write
from ctsearcher_jax.metrics.ragged import Ragged
from ctsearcher_jax.scanpath import MAX_FIXATIONS

PARTS = ("vector", "direction", "length", "position", "duration")
MIN_FIXATIONS = 3
_BUCKETS = ((24, 256), (384, 8), (3072, 1), (MAX_FIXATIONS, 1))
_BOTH, _FIRST, _SECOND = range(3)  # Which path stepped to reach a cell.


def cheapest_path(
    first: Float[Array, "size 3"],
    first_length: Int[Array, ""],
    second: Float[Array, "size 3"],
    second_length: Int[Array, ""],
) -> tuple[Int[Array, "steps 2"], Int[Array, ""]]:
    """Aligns two padded lists of saccade vectors at least total distance.

    Returns the aligned indices, from the last pair to the first, and their number. The cost matrix is
    swept by anti-diagonals in strips, and only each cell's cheapest step is kept, in one byte.
    """
    size = len(first)
    lanes = 64 if size > 64 else 32
    steps_per_strip = size + lanes + 2

    def sweep(
        first: list[Array], first_length: Array, second: list[Array], second_length: Array
    ) -> tuple[Array, Array]:
        def strip(index: Array, state: tuple[Array, Array]) -> tuple[Array, Array]:
            edge, moves = state
            # The last lane is the leftmost column, so that a diagonal reads `first` forwards.
            columns = [read(axis, index * lanes, lanes)[::-1] for axis in second]

            def diagonal(step: Array, above: Array, corner: Array, edge: Array, moves: Array) -> tuple[Array, ...]:
                cost = jnp.sqrt(sum((read(a, step + 1, lanes) - b) ** 2 for a, b in zip(first, columns, strict=True)))
                left = write(jnp.zeros(lanes + 8, cost.dtype), above, 0)
                left = write(left, read(edge, step + lanes, 1), lanes)[1 : lanes + 1]
                side = jnp.minimum(above, left)
                move = jnp.where(corner <= side, _BOTH, jnp.where(above <= left, _FIRST, _SECOND))
                totals = jnp.minimum(corner, side) + cost
                moves = write(moves, move.astype(jnp.int8)[None], index * steps_per_strip + step)
                return totals, left, write(edge, totals[:1], step + 1), moves

            def two_diagonals(pair: Array, state: tuple[Array, ...]) -> tuple[Array, ...]:
                return diagonal(2 * pair + 1, *diagonal(2 * pair, *state))

            unreached = jnp.full(lanes, jnp.inf, edge.dtype)
            corner = jnp.where((jnp.arange(lanes) == lanes - 1) & (index == 0), 0, unreached)
            return lax.fori_loop(0, (first_length + lanes) // 2, two_diagonals, (unreached, corner, edge, moves))[2:]

        edge = jnp.full(size + 2 * lanes + 2, jnp.inf, first[0].dtype)
        moves = lax.empty((-(-size // lanes) * steps_per_strip, lanes), jnp.int8)
        _, moves = lax.fori_loop(0, -(-second_length // lanes), strip, (edge, moves))

        def step_back(state: tuple[Array, ...]) -> tuple[Array, ...]:
            i, j, count, path = state
            index, column = lax.div(j, jnp.int32(lanes)), j & (lanes - 1)
            at = (index * steps_per_strip + i + column, lanes - 1 - column)
            move = lax.dynamic_slice(moves, at, (1, 1), allow_negative_indices=False)[0, 0]
            return (i - (move != _SECOND), j - (move != _FIRST), count + 1, write(path, jnp.stack([i, j])[None], count))

        start = (first_length - 1, second_length - 1, jnp.int32(0), jnp.zeros((2 * size, 2), jnp.int32))
        _, _, count, path = lax.while_loop(lambda state: (state[0] >= 0) & (state[1] >= 0), step_back, start)
        return path, count

    first_axes = [jnp.pad(axis, (lanes, lanes + 2)) for axis in first.T]
    second_axes = [jnp.pad(axis, (0, lanes)) for axis in second.T]
    return as_one_kernel(sweep)(first_axes, first_length, second_axes, second_length)


def _norm(vectors: Float[np.ndarray, "n 3"]) -> Float[np.ndarray, "n"]:
    return np.sqrt(np.einsum("ij,ij->i", vectors, vectors))


def angle_between(first: Float[np.ndarray, "n 3"], second: Float[np.ndarray, "n 3"]) -> Float[np.ndarray, "n"]:
    """In radians. A zero vector is at a right angle to any other, and parallel to itself."""
    first, second = (vectors / np.maximum(_norm(vectors), 1e-300)[:, None] for vectors in (first, second))
    return 2 * np.arctan2(_norm(first - second), _norm(first + second))


def _turn(first: Float[np.ndarray, "n 3"], second: Float[np.ndarray, "n 3"], rule: str) -> Float[np.ndarray, "n"]:
    if rule == "angle":
        return angle_between(first, second)

    def fold(angle: np.ndarray) -> np.ndarray:
        return np.minimum(angle, 2 * np.pi - angle)

    azimuths = [np.arctan2(y, x) for x, y, _ in (first.T, second.T)]
    turn = fold(np.abs(azimuths[0] - azimuths[1]))
    if rule == "azimuth":
        return turn
    inclinations = [np.arctan2(np.hypot(x, y), z) for x, y, z in (first.T, second.T)]
    return fold(turn + np.abs(inclinations[0] - inclinations[1]))


def _medians(values: Float[np.ndarray, "total parts"], counts: Int[np.ndarray, "pairs"]) -> np.ndarray:
    """Of each pair's stretch of `values`. NumPy sorts an order of magnitude faster than XLA on a CPU."""
    rows = np.full((len(counts), values.shape[1], counts.max()), np.inf)
    rows.swapaxes(1, 2)[np.arange(counts.max()) < counts[:, None]] = values
    rows.sort()
    each = np.arange(len(counts))
    return (rows[each, :, (counts - 1) // 2] + rows[each, :, counts // 2]) / 2


def multimatch(
    fixations: Ragged, pairs: Int[np.ndarray, "pairs 2"], diagonals: Float[np.ndarray, "pairs"], direction: str
) -> Float[np.ndarray, "pairs 5"]:
    """The similarities of PARTS, from 0 to 1, higher is closer; NaN if a path has under 3 fixations."""
    positions, durations = np.ascontiguousarray(fixations.values[:, :3]), fixations.values[:, 3].copy()
    saccades = fixations.holding(np.roll(positions, -1, axis=0) - positions)  # Each path's last is unused.
    amplitudes = _norm(saccades.values)
    lengths = fixations.lengths[pairs]
    scorable = np.flatnonzero(lengths.min(axis=1) >= MIN_FIXATIONS)
    medians = np.full((len(pairs), len(PARTS)), np.nan)

    def work(indices: np.ndarray, batch: int, size: int) -> None:
        indices = scorable[indices]
        (first, first_lengths), (second, second_lengths) = (
            saccades.padded(side, batch, size) for side in pairs[indices].T
        )
        paths, counts = call_on_cpu(cheapest_path, (), first, first_lengths - 1, second, second_lengths - 1)
        paths, counts = paths[: len(indices)], counts[: len(indices)]
        steps = paths[np.arange(2 * size) < counts[:, None]] + np.repeat(fixations.starts[pairs[indices]], counts, 0)
        i, j = steps.T
        first, second = saccades.values.take(i, 0), saccades.values.take(j, 0)
        differences = [
            _norm(first - second),
            _turn(first, second, direction),
            np.abs(amplitudes[i] - amplitudes[j]),
            _norm(positions.take(i, 0) - positions.take(j, 0)),
            np.abs(durations[i] - durations[j]) / np.maximum(np.maximum(durations[i], durations[j]), 1e-300),
        ]
        medians[indices] = _medians(np.column_stack(differences), counts)

    for_each_bucket(lengths[scorable].max(axis=1), _BUCKETS, work)
    ones = np.ones_like(diagonals)
    return 1 - medians / np.column_stack([2 * diagonals, np.pi * ones, diagonals, diagonals, ones])
