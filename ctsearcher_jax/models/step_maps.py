"""Models that decode all steps at once, each into a map over cells and a duration. What follows from those."""

import functools
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int, Key, UInt32

from ctsearcher_jax.models import voxel_maps
from ctsearcher_jax.models.base import DURATION_RANGE_S, Paths, log_normal_log_prob, normal_noise
from ctsearcher_jax.models.voxel_maps import Grid


class StepMaps(NamedTuple):
    """With `duration_loss` "l1" durations are Gaussian, and otherwise log-normal."""

    cell_logits: Float[Array, "batch steps cells"]
    stop_log_odds: Float[Array, "batch steps"]
    length_log_probs: Float[Array, "batch steps_and_one"]
    duration_mean: Float[Array, "batch steps"]
    duration_log_std: Float[Array, "batch steps"]
    shape: Int[Array, "batch 3"]


def lengths_by_hazard(stop_log_odds: Float[Array, "batch steps"]) -> Float[Array, "batch steps_and_one"]:
    """For a stop that is drawn afresh at each step but the first."""
    odds = stop_log_odds.at[:, 0].set(-1e4)
    survived = jnp.pad(jnp.cumsum(jax.nn.log_sigmoid(-odds), axis=1), ((0, 0), (1, 0)))
    return survived + jnp.pad(jax.nn.log_sigmoid(odds), ((0, 0), (0, 1)))


def voxel_log_probs(maps: StepMaps, paths: Paths, grid: Grid) -> Float[Array, "batch paths steps"]:
    log_prob = functools.partial(voxel_maps.voxel_log_prob, grid=grid)
    return jax.vmap(log_prob)(maps.cell_logits, paths.positions_vox, maps.shape)


def length_log_probs(maps: StepMaps, paths: Paths) -> Float[Array, "batch paths"]:
    return jnp.take_along_axis(maps.length_log_probs, jnp.minimum(paths.lengths, maps.stop_log_odds.shape[1]), axis=1)


def _duration_log_probs(maps: StepMaps, paths: Paths, duration_loss: str) -> Float[Array, "batch paths steps"]:
    mean, log_std = maps.duration_mean[:, None], maps.duration_log_std[:, None]
    if duration_loss == "l1":
        return jax.scipy.stats.norm.logpdf(paths.durations_s, mean, jnp.exp(log_std))
    return log_normal_log_prob(paths.durations_s, mean, log_std)


def duration_losses(
    maps: StepMaps, paths: Paths, seeds: UInt32[Array, "batch"], duration_loss: str
) -> Float[Array, "batch paths steps"]:
    """Zero after a path's end."""
    if duration_loss == "l1":
        noise = normal_noise(seeds, paths.durations_s.shape[1:])
        drawn = maps.duration_mean[:, None] + noise * jnp.exp(maps.duration_log_std[:, None])
        return jnp.where(paths.is_fixation, jnp.abs(drawn - paths.durations_s), 0)
    return jnp.where(paths.is_fixation, -_duration_log_probs(maps, paths, duration_loss), 0)


def log_prob(maps: StepMaps, paths: Paths, grid: Grid, duration_loss: str) -> Float[Array, "batch paths"]:
    fixations = voxel_log_probs(maps, paths, grid) + _duration_log_probs(maps, paths, duration_loss)
    return jnp.where(paths.is_fixation, fixations, 0).sum(axis=-1) + length_log_probs(maps, paths)


def sample(
    maps: StepMaps, keys: Key[Array, "batch paths"], temperature: Any, grid: Grid, duration_loss: str
) -> tuple[Array, Array, Array]:
    """Positions, durations and lengths, as in `Paths`."""

    def of_volume(maps: StepMaps, keys: Array) -> tuple[Array, Array, Array]:
        log_masses = voxel_maps.cell_log_masses(maps.cell_logits / temperature, maps.shape, grid)
        cumulative_masses = jnp.cumsum(jax.nn.softmax(log_masses), axis=-1)
        ended_by = jnp.cumsum(jnp.exp(maps.length_log_probs[:-1]))

        def one(key: Array) -> tuple[Array, Array, Array]:
            position_key, duration_key, length_key = jax.random.split(key, 3)
            noise = jax.random.normal(duration_key, maps.duration_mean.shape)
            durations = maps.duration_mean + noise * jnp.exp(maps.duration_log_std)
            return (
                voxel_maps.sample_voxels(position_key, cumulative_masses, maps.shape, grid).astype(jnp.float32),
                jnp.clip(durations if duration_loss == "l1" else jnp.exp(durations), *DURATION_RANGE_S),
                jnp.maximum((ended_by <= jax.random.uniform(length_key)).sum(), 1),
            )

        return jax.vmap(one)(keys)

    return jax.vmap(of_volume)(maps, keys)


def bin_log_probs(maps: StepMaps, paths: Paths, bins: Grid, grid: Grid) -> Float[Array, "batch paths path_steps"]:
    """Fixations past the last step are judged by that step's map."""
    steps = jnp.minimum(jnp.arange(paths.durations_s.shape[-1]), maps.stop_log_odds.shape[1] - 1)

    def of_volume(logits: Array, positions_vox: Array, shape: Array) -> Array:
        x, y, z = jnp.unstack(voxel_maps.bins_of_positions(positions_vox, shape, bins), axis=-1)
        return voxel_maps.bin_log_probs(logits, shape, grid, bins)[steps, x, y, z]

    return jax.vmap(of_volume)(maps.cell_logits, paths.positions_vox, maps.shape)
