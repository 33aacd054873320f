"""What a step knows of the fixations before it.

Everything here takes one scanpath and the `steps` to predict: all of them in training, one in sampling.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from flax import nnx
from jax import lax
from jaxtyping import Array, Float, Int

from ctsearcher_jax.models.base import DURATION_RANGE_S
from ctsearcher_jax.models.layers import MLP, Dense, Init, LayerNorm
from ctsearcher_jax.models.voxel_maps import Grid, bins_of_positions, nearest_voxels

NUM_DESCRIPTORS = 50
# The channels of the visited maps: how far in cells each fixation reaches within its level, and across levels.
_REACH_IN_PLANE, _REACH_ACROSS = np.array([0.6, 1.2, 3.0], np.float32), np.array([0.5, 1.5, 6.0], np.float32)
NUM_VISITED = len(_REACH_IN_PLANE)


class Scene(NamedTuple):
    """An encoded volume. Its cells hold whole voxels; a level is one layer of cells along z."""

    cells: Float[Array, "*batch levels columns rows width"]
    cell_keys: Float[Array, "*batch levels columns rows width"]
    level_keys: Float[Array, "*batch levels width"]
    summary: Float[Array, "*batch width"]
    shape: Int[Array, "*batch 3"]

    @property
    def grid(self) -> Grid:
        levels, columns, rows, _ = self.cells.shape
        return columns, rows, levels

    def cell_of(self, positions_vox: Float[Array, "*rows 3"]) -> Int[Array, "*rows 3"]:
        return bins_of_positions(positions_vox, self.shape, self.grid)

    def features_of(self, cells: Int[Array, "steps 3"]) -> Float[Array, "steps width"]:
        return self.cells[cells[:, 2], cells[:, 0], cells[:, 1]]

    def in_cells(self, positions_vox: Float[Array, "*rows 3"]) -> Float[Array, "*rows 3"]:
        return (positions_vox + 0.5) * jnp.array(self.grid) / self.shape


class Trail(NamedTuple):
    """A scanpath, with each fixation's footprint on the columns and rows of cells. A sampler fills it in."""

    positions_vox: Float[Array, "length 3"]
    durations_s: Float[Array, "length"]
    on_columns: Float[Array, "length visited columns"]
    on_rows: Float[Array, "length visited rows"]

    @classmethod
    def of(cls, scene: Scene, positions_vox: Float[Array, "length 3"], durations_s: Float[Array, "length"]) -> "Trail":
        centres = scene.in_cells(positions_vox)
        offsets = (jnp.arange(scene.grid[axis]) + 0.5 - centres[:, axis, None, None] for axis in range(2))
        return cls(
            positions_vox,
            durations_s,
            *(jnp.exp(-0.5 * (offset / _REACH_IN_PLANE[:, None]) ** 2) for offset in offsets),
        )

    def before(self, steps: Int[Array, "steps"], back: int = 1) -> Float[Array, "steps 3"]:
        """An earlier fixation's position. Before the first, it is voxel 0."""
        return jnp.where(steps[:, None] >= 1, self.positions_vox[jnp.maximum(steps - back, 0)], 0)

    def ages(self, steps: Int[Array, "steps"]) -> Int[Array, "steps length"]:
        """1 for the latest fixation, and 0 or less for those that a step must not see."""
        return steps[:, None] - jnp.arange(len(self.durations_s))


def signed_log(x: Float[Array, "*shape"]) -> Float[Array, "*shape"]:
    return jnp.sign(x) * jnp.log1p(jnp.abs(x))


def saccade_descriptors(
    scene: Scene, start_vox: Float[Array, "steps 3"], end_vox: Float[Array, "steps 3"]
) -> Float[Array, "steps 7"]:
    shift = (scene.in_cells(end_vox) - scene.in_cells(start_vox))[:, :2]
    amplitude = jnp.linalg.norm(shift, axis=-1, keepdims=True)
    slices = (nearest_voxels(end_vox, scene.shape) - nearest_voxels(start_vox, scene.shape))[:, 2:].astype(jnp.float32)
    return jnp.concatenate(
        [signed_log(shift), shift / (amplitude + 0.1), jnp.log(amplitude + 0.1), jnp.sign(slices), signed_log(slices)],
        axis=-1,
    )


def descriptors(scene: Scene, trail: Trail, steps: Int[Array, "steps"]) -> Float[Array, "steps descriptors"]:
    """The latest position and duration, two saccades, the scroll direction, and how long the reading has run."""
    latest, second, third = (trail.before(steps, back) for back in (1, 2, 3))
    fractions, past = (latest + 0.5) / scene.shape, trail.ages(steps) > 0
    angles = (fractions[:, :, None] * np.pi * np.array([1, 2, 4, 8], np.float32)).reshape(len(steps), -1)
    slices = nearest_voxels(trail.positions_vox, scene.shape)[:, 2]
    scrolls = jnp.sign(jnp.diff(slices, prepend=slices[:1]))
    direction = scrolls[jnp.where(past & (scrolls != 0), jnp.arange(len(slices)), 0).max(axis=1)]
    elapsed_s = jnp.where(past, trail.durations_s, 0).sum(axis=1)
    duration_s = jnp.maximum(trail.durations_s[jnp.maximum(steps - 1, 0)], DURATION_RANGE_S[0])
    scalars = [
        direction,
        jnp.log(duration_s) + 1,
        jnp.log1p(elapsed_s),
        jnp.minimum(elapsed_s, 4) - 2,
        jnp.log1p(steps),
        1 / jnp.maximum(steps, 1),
    ]
    scalars += [(steps == step) for step in (1, 2)]
    parts = [
        4 * fractions - 2,
        jnp.sin(angles),
        jnp.cos(angles),
        saccade_descriptors(scene, second, latest),
        saccade_descriptors(scene, third, second),
    ]
    described = jnp.concatenate([*parts, jnp.stack(scalars, axis=-1)], axis=-1)
    return jnp.concatenate([jnp.where(steps[:, None] > 0, described, 0), steps[:, None] == 0], axis=-1)


class Visits(nnx.Module):
    """Maps of where the gaze has been. Each channel learns how a fixation's weight changes with its age."""

    def __init__(self, init: Init) -> None:
        self.log_weight_by_age = init.constant(0, NUM_VISITED, 3)

    def _weights(self, trail: Trail, steps: Int[Array, "steps"]) -> Float[Array, "steps visited length"]:
        ages = trail.ages(steps)[:, None]
        scale, latest, fading = self.log_weight_by_age.get_value().T[..., None]
        positive = jnp.maximum(ages, 1).astype(jnp.float32)
        return jnp.where(ages > 0, jnp.exp(scale + 4 * (latest / positive - fading * jnp.log(positive))), 0)

    def of_levels(self, scene: Scene, trail: Trail, steps: Int[Array, "steps"]) -> Float[Array, "steps visited levels"]:
        on_levels = scene.cell_of(trail.positions_vox)[:, 2:] == jnp.arange(scene.grid[2])
        return jnp.log1p(self._weights(trail, steps) @ on_levels.astype(jnp.float32))

    def of_plane(
        self, scene: Scene, trail: Trail, steps: Int[Array, "steps"], levels: Int[Array, "steps"]
    ) -> Float[Array, "steps visited columns rows"]:
        gaps = (levels[:, None] - scene.cell_of(trail.positions_vox)[:, 2])[:, None] / _REACH_ACROSS[:, None]
        weights = self._weights(trail, steps) * jnp.exp(-0.5 * gaps**2)
        if len(steps) == 1:
            maps = jnp.einsum("vlx,lvy->vxy", weights[0, :, :, None] * trail.on_columns.swapaxes(0, 1), trail.on_rows)[
                None
            ]
        else:
            maps = jnp.einsum("svl,lvxy->svxy", weights, trail.on_columns[..., None] * trail.on_rows[:, :, None])
        return jnp.log1p(4 * maps)


class RecurrentLayer(nnx.Module):
    """A gated linear recurrence (Feng et al. 2024), which unlike a GRU's can be solved for all steps at once."""

    def __init__(self, width: int, init: Init) -> None:
        self.norm, self.mlp_norm = LayerNorm(width, init), LayerNorm(width, init)
        self.gate, self.candidate, self.output = (Dense(width, width, init) for _ in range(3))
        self.gate.bias = init.constant(np.linspace(2, -4, width), width)  # Memories of one step to fifty.
        self.mlp = MLP(width, 2 * width, width, init, jax.nn.silu)

    def __call__(
        self, x: Float[Array, "steps width"], state: Float[Array, "width"]
    ) -> tuple[Float[Array, "steps width"], Float[Array, "width"]]:
        normed = self.norm(x)
        gate = jax.nn.sigmoid(self.gate(normed))
        kept, added = lax.associative_scan(
            lambda a, b: (a[0] * b[0], a[1] * b[0] + b[1]), (1 - gate, gate * self.candidate(normed))
        )
        states = kept * state + added
        x += self.output(states)
        return x + self.mlp(self.mlp_norm(x)), states[-1]
