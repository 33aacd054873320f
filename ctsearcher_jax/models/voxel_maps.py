"""Maps over cells, read as if interpolated to the voxel grid and renormalised (equation 7).

Trilinear interpolation is separable, and along an axis a cell's weights form a tent whose running sum
has a closed form. So no voxel map is ever built, and one compiled program serves every volume size.
"""

import itertools
from typing import Any

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Float, Int, Key

Grid = tuple[int, ...]


def nearest_voxels(positions_vox: Float[Array, "*rows 3"], shape: Int[Array, "3"]) -> Int[Array, "*rows 3"]:
    return jnp.clip(jnp.floor(positions_vox + 0.5).astype(jnp.int32), 0, shape - 1)


def bins_of_positions(
    positions_vox: Float[Array, "*rows 3"], shape: Int[Array, "3"], bins: Grid
) -> Int[Array, "*rows 3"]:
    """The bin that holds the centre of each position's voxel, in exact arithmetic."""
    return bin_of_voxel(nearest_voxels(positions_vox, shape), shape, jnp.array(bins))


def bin_of_voxel(voxel: Int[Any, "..."], size: Any, bins: Any) -> Int[Any, "..."]:
    """Like `first_voxel_of`, it takes NumPy's arrays too, so that the prior's bins are the models'."""
    return (2 * voxel + 1) * bins // (2 * size)


def first_voxel_of(bin_index: Int[Any, "..."], size: Any, bins: Any) -> Int[Any, "..."]:
    return (2 * size * bin_index + bins - 1) // (2 * bins)


def _weight_below(
    limit: Int[Array, "..."], cell: Int[Array, "..."], size: Int[Array, ""], cells: int
) -> Float[Array, "..."]:
    """The sum of a cell's interpolation weights over the voxels below `limit` on one axis."""

    def ramp_sum(lower: Array) -> Array:
        # Of a weight that rises from 0 at the centre of cell `lower` to 1 at the next.
        first, full = (first_voxel_of(2 * centre + 1, size, 2 * cells) for centre in (lower, lower + 1))
        rising = jnp.clip(limit, first, full) - first
        at_middle = ((2 * first + rising) * cells - (2 * lower + 1) * size) / (2 * size)
        inside = rising * at_middle + jnp.maximum(limit - full, 0)
        return jnp.where(lower < 0, limit, jnp.where(lower >= cells - 1, 0, inside))

    return jnp.maximum(ramp_sum(cell - 1) - ramp_sum(cell), 0)


def cell_log_masses(
    logits: Float[Array, "steps cells"], shape: Int[Array, "3"], grid: Grid
) -> Float[Array, "steps cells"]:
    """Each cell's logit plus the log of the weight that it spreads over all voxels."""
    x, y, z = (_weight_below(size, jnp.arange(cells), size, cells) for size, cells in zip(shape, grid, strict=True))
    return logits + jnp.log(x[:, None, None] * y[:, None] * z).ravel()


def voxel_log_prob(
    logits: Float[Array, "steps cells"],
    positions_vox: Float[Array, "paths steps 3"],
    shape: Int[Array, "3"],
    grid: Grid,
) -> Float[Array, "paths steps"]:
    """The log probability of each position's voxel: a gather of 8 cells and a normalising constant."""
    last = jnp.array(grid) - 1
    centres = jnp.clip((nearest_voxels(positions_vox, shape) + 0.5) * jnp.array(grid) / shape - 0.5, 0, last)
    corners = jnp.floor(centres)[..., None, :] + jnp.array(list(itertools.product((0, 1), repeat=3)))
    weights = (1 - jnp.abs(corners - centres[..., None, :])).prod(axis=-1)
    cells = (jnp.minimum(corners.astype(jnp.int32), last) * jnp.array([grid[1] * grid[2], grid[2], 1])).sum(axis=-1)
    gathered = logits[jnp.arange(len(logits))[:, None], cells]
    return jax.nn.logsumexp(gathered + jnp.log(weights), axis=-1) - jax.nn.logsumexp(
        cell_log_masses(logits, shape, grid), axis=-1
    )


def bin_log_probs(
    logits: Float[Array, "steps cells"], shape: Int[Array, "3"], grid: Grid, bins: Grid
) -> Float[Array, "steps x y z"]:
    """The voxel maps summed onto a grid of `bins`."""
    shares = []
    for size, cells, count in zip(shape, grid, bins, strict=True):
        below = _weight_below(
            first_voxel_of(jnp.arange(count + 1), size, count)[:, None], jnp.arange(cells), size, cells
        )
        shares.append(jnp.maximum(jnp.diff(below, axis=0), 0))
    maps = jax.nn.softmax(logits).reshape(-1, *grid)
    masses = jnp.einsum("sabc,xa,yb,zc->sxyz", maps, *shares, precision="highest")
    return jnp.log(jnp.maximum(masses / masses.sum(axis=(1, 2, 3), keepdims=True), 1e-37))


def sample_voxels(
    key: Key[Array, ""], cumulative_masses: Float[Array, "steps cells"], shape: Int[Array, "3"], grid: Grid
) -> Int[Array, "steps 3"]:
    """Draws a cell by its mass, then on each axis a voxel by that cell's weights."""
    draws = 1 - jax.random.uniform(key, (4, len(cumulative_masses)))
    chosen = jax.vmap(jnp.searchsorted)(cumulative_masses, draws[3] * cumulative_masses[:, -1])

    def along(draw: Array, cell: Array, size: Array, cells: int) -> Array:
        target = draw * _weight_below(size, cell, size, cells)

        def halve(bounds: tuple[Array, Array]) -> tuple[Array, Array]:
            middle = (bounds[0] + bounds[1]) // 2
            reached = _weight_below(middle + 1, cell, size, cells) >= target
            return jnp.where(reached, bounds[0], jnp.minimum(middle + 1, bounds[1])), jnp.where(
                reached, middle, bounds[1]
            )

        bounds = jnp.zeros_like(cell), jnp.full_like(cell, size - 1)
        return lax.while_loop(lambda bounds: (bounds[0] < bounds[1]).any(), halve, bounds)[0]

    per_axis = zip(draws[:3], jnp.unravel_index(chosen, grid), shape, grid, strict=True)
    return jnp.stack([along(*axis) for axis in per_axis], axis=-1)
