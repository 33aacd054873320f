"""The factors of one fixation: its slice, its cell in that level, its place in that cell, and its duration."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from flax import nnx
from jaxtyping import Array, Float, Int, Key

from ctsearcher_jax.models.base import DURATION_RANGE_S, log_normal_log_prob
from ctsearcher_jax.models.ct_searcher_ar.history import NUM_VISITED, Scene, saccade_descriptors, signed_log
from ctsearcher_jax.models.layers import MLP, Dense, Init
from ctsearcher_jax.models.voxel_maps import first_voxel_of, nearest_voxels

IMPOSSIBLE = -1e9
_SUBCELLS = 8
# Scroll distances fall in classes that start at these numbers of slices, on either side of 0.
_SCROLLS = np.array([1, 2, 3, 4, 5, 7, 9, 12, 16, 24, 32, 48, 64, 128, 2**30])
_SCROLL_EDGES = np.concatenate([1 - _SCROLLS[::-1], _SCROLLS]).astype(np.int32)
_RADIAL_KNOTS = np.linspace(0, 1, 6, dtype=np.float32)
_AXIAL_KNOTS = np.linspace(-1, 1, 11, dtype=np.float32)


def cell_edges(scene: Scene, axis: int) -> Int[Array, "edges"]:
    """The first voxel of each cell along an axis, and the axis's size."""
    return first_voxel_of(jnp.arange(scene.grid[axis] + 1), scene.shape[axis], scene.grid[axis])


def log_sum(log_values: Float[Array, "..."], weights: Any, axis: Any) -> Float[Array, "..."]:
    """log(sum(weights * exp(log_values))), finite and with a gradient even where all weights are 0."""
    return jax.nn.logsumexp(jnp.where(weights > 0, log_values + jnp.log(jnp.maximum(weights, 1e-30)), IMPOSSIBLE), axis)


def draw(key: Key[Array, ""], logits: Float[Array, "options"]) -> Int[Array, ""]:
    """By one uniform number, where jax.random.categorical makes one per option."""
    cumulative = jnp.cumsum(jax.nn.softmax(logits))
    return (cumulative < (1 - jax.random.uniform(key)) * cumulative[-1]).sum()


def _tents(x: Float[Array, "..."], knots: np.ndarray) -> list[Array]:
    return [jnp.maximum(1 - jnp.abs(x - knot) / (knots[1] - knots[0]), 0) for knot in knots]


class Slices(NamedTuple):
    """A distribution over slices that is flat on each run that shares a scroll class and a level."""

    logits: Float[Array, "steps classes levels"]
    starts: Int[Array, "steps classes levels"]
    stops: Int[Array, "steps classes levels"]

    def log_prob(self, start: Int[Array, "steps"], stop: Int[Array, "steps"]) -> Float[Array, "steps"]:
        """Of a slice from `start` up to but not including `stop`."""
        inside = jnp.minimum(self.stops, stop[:, None, None]) - jnp.maximum(self.starts, start[:, None, None])
        return log_sum(self.logits, inside, (1, 2)) - log_sum(self.logits, self.stops - self.starts, (1, 2))

    def sample(self, key: Key[Array, ""], temperature: Any) -> Int[Array, ""]:
        run_key, slice_key = jax.random.split(key)
        logits, starts, stops = (array.reshape(-1, 1) for array in self)
        run = draw(run_key, log_sum(logits / temperature, stops - starts, 1))
        return starts[run, 0] + (jax.random.uniform(slice_key) * (stops - starts)[run, 0]).astype(jnp.int32)


class SliceHead(nnx.Module):
    """Exact at any depth: a slice's logit is its scroll distance's plus its level's."""

    def __init__(self, width: int, init: Init) -> None:
        self.scroll = Dense(width, len(_SCROLL_EDGES) - 1, init, gain=0.1)
        self.query, self.visited_gate = (Dense(width, width, init, gain=0.1), Dense(width, NUM_VISITED, init, gain=0.1))

    def __call__(
        self,
        scene: Scene,
        state: Float[Array, "steps width"],
        previous_vox: Float[Array, "steps 3"],
        visited: Float[Array, "steps visited levels"],
    ) -> Slices:
        by_level = self.query(state) @ scene.level_keys.T + (self.visited_gate(state)[..., None] * visited).sum(axis=1)
        by_scroll = self.scroll(state) - np.log(np.minimum(np.diff(_SCROLL_EDGES), 128), dtype=np.float32)
        classes, levels = (
            nearest_voxels(previous_vox, scene.shape)[:, 2, None, None] + _SCROLL_EDGES[:, None],
            cell_edges(scene, 2),
        )
        return Slices(
            by_scroll[:, :, None] + by_level[:, None],
            jnp.maximum(classes[:, :-1], levels[:-1]),
            jnp.minimum(classes[:, 1:], levels[1:]),
        )


class CellHead(nnx.Module):
    """A mixture of maps over a level's cells, so that "stay near" and "go to that" need not compromise.

    Each map's logits add what a cell shows, its offset from the latest fixation, and what has been visited.
    """

    def __init__(self, width: int, components: int, init: Init) -> None:
        self.components = components
        self.mixture, self.query = (
            Dense(width, components, init, gain=0.1),
            Dense(width, components * width, init, gain=0.1),
        )
        self.map_gates = Dense(width, components * (len(_RADIAL_KNOTS) + 3 + NUM_VISITED), init, gain=0.3)
        self.axial_gates = Dense(width, components * 2 * len(_AXIAL_KNOTS), init, gain=0.1)

    def __call__(
        self,
        scene: Scene,
        state: Float[Array, "steps width"],
        previous_vox: Float[Array, "steps 3"],
        levels: Int[Array, "steps"],
        visited: Float[Array, "steps visited columns rows"],
    ) -> Float[Array, "steps columns rows"]:
        steps, (columns, rows, _) = len(state), scene.grid
        by_component = (steps, self.components, -1)
        keys = scene.cell_keys.reshape(scene.grid[2], columns * rows, -1)
        queries = self.query(state).reshape(by_component)
        content = queries @ keys[0].T if len(keys) == 1 else queries @ keys[levels].mT

        origin, far = scene.in_cells(previous_vox), np.log1p(max(columns, rows))
        dx, dy = (jnp.arange(size) + 0.5 - origin[:, axis, None] for axis, size in enumerate((columns, rows)))
        distance = jnp.sqrt(dx[:, :, None] ** 2 + dy[:, None] ** 2 + 1e-6)
        across, down = dx[:, :, None] / (distance + 0.5), dy[:, None] / (distance + 0.5)
        maps = jnp.stack([*_tents(jnp.log1p(distance) / far, _RADIAL_KNOTS), across, down, across**2], axis=1)
        maps = jnp.concatenate([maps, visited], axis=1).reshape(steps, -1, columns * rows)
        logits = (content + self.map_gates(state).reshape(by_component) @ maps).reshape(steps, -1, columns, rows)
        gates = jnp.split(self.axial_gates(state).reshape(by_component), 2, axis=-1)
        by_column, by_row = (
            gate @ jnp.stack(_tents(signed_log(offset) / far, _AXIAL_KNOTS), axis=1)
            for gate, offset in zip(gates, (dx, dy), strict=True)
        )
        has_voxels = (jnp.diff(cell_edges(scene, 0))[:, None] > 0) & (jnp.diff(cell_edges(scene, 1)) > 0)
        logits = jnp.where(has_voxels, logits + by_column[..., None] + by_row[:, :, None], IMPOSSIBLE)
        return (jax.nn.softmax(self.mixture(state))[..., None, None] * jax.nn.softmax(logits, axis=(2, 3))).sum(axis=1)


class Offsets(NamedTuple):
    """On x and on y, a density that is flat on each of a cell's equal parts. Positions are voxels + 0.5."""

    log_probs: Float[Array, "steps 2 subcells"]
    edges: Float[Array, "steps 2 subcell_edges"]

    @property
    def _widths(self) -> Float[Array, "steps 2 1"]:
        return jnp.maximum(self.edges[..., 1:2] - self.edges[..., :1], 1e-6)

    def log_density(self, positions_vox: Float[Array, "steps 3"]) -> Float[Array, "steps"]:
        parts = (positions_vox[:, :2, None] + 0.5 >= self.edges[..., 1:-1]).sum(axis=-1, keepdims=True)
        return (jnp.take_along_axis(self.log_probs, parts, axis=-1) - jnp.log(self._widths)).sum(axis=(1, 2))

    def log_prob(self, start: Int[Array, "steps 2"], stop: Int[Array, "steps 2"]) -> Float[Array, "steps"]:
        """Of the voxels from `start` up to but not including `stop`."""
        inside = jnp.minimum(self.edges[..., 1:], stop[..., None]) - jnp.maximum(self.edges[..., :-1], start[..., None])
        return log_sum(self.log_probs, inside / self._widths, -1).sum(axis=-1)

    def sample(self, key: Key[Array, ""], temperature: Any) -> Float[Array, "2"]:
        keys = jax.random.split(key, 3)
        parts = jax.vmap(draw)(keys[:2], self.log_probs[0] / temperature) + jax.random.uniform(
            keys[2], (2,), minval=0.001, maxval=0.999
        )
        return self.edges[0, :, 0] + parts * self._widths[0, :, 0] - 0.5


class OffsetHead(nnx.Module):
    def __init__(self, width: int, init: Init) -> None:
        self.mlp = MLP(2 * width + 2, width, 2 * (_SUBCELLS + 1), init, jax.nn.silu, gain=0.1)

    def __call__(
        self,
        scene: Scene,
        state: Float[Array, "steps width"],
        previous_vox: Float[Array, "steps 3"],
        cells: Int[Array, "steps 3"],
    ) -> Offsets:
        start, stop = (first_voxel_of(cells + side, scene.shape, jnp.array(scene.grid))[:, :2, None] for side in (0, 1))
        edges = start + (stop - start) * jnp.linspace(0, 1, _SUBCELLS + 1)
        jump = (cells + 0.5 - scene.in_cells(previous_vox))[:, :2]
        outputs = self.mlp(jnp.concatenate([state, scene.features_of(cells), signed_log(jump)], axis=-1)).reshape(
            len(state), 2, -1
        )
        distances = jnp.abs(jump[..., None] + (jnp.arange(_SUBCELLS) + 0.5) / _SUBCELLS - 0.5)
        return Offsets(jax.nn.log_softmax(outputs[..., 1:] - 8 * outputs[..., :1] * distances), edges)


class Durations(NamedTuple):
    """A mixture of log-normal distributions."""

    log_weights: Float[Array, "steps components"]
    means: Float[Array, "steps components"]
    log_stds: Float[Array, "steps components"]

    def log_density(self, durations_s: Float[Array, "steps"]) -> Float[Array, "steps"]:
        return jax.nn.logsumexp(
            self.log_weights + log_normal_log_prob(durations_s[:, None], self.means, self.log_stds), axis=-1
        )

    def sample(self, key: Key[Array, ""], temperature: Any) -> Float[Array, ""]:
        component_key, noise_key = jax.random.split(key)
        chosen = draw(component_key, self.log_weights[0] / temperature)
        spread = jnp.exp(self.log_stds[0, chosen]) * jnp.sqrt(temperature)
        return jnp.clip(jnp.exp(self.means[0, chosen] + spread * jax.random.normal(noise_key)), *DURATION_RANGE_S)


class DurationHead(nnx.Module):
    def __init__(self, width: int, components: int, init: Init) -> None:
        self.mlp = MLP(2 * width + 7, width, 3 * components, init, jax.nn.silu, gain=0.1)

    def __call__(
        self,
        scene: Scene,
        state: Float[Array, "steps width"],
        previous_vox: Float[Array, "steps 3"],
        positions_vox: Float[Array, "steps 3"],
    ) -> Durations:
        there = scene.features_of(scene.cell_of(positions_vox))
        inputs = jnp.concatenate([state, there, saccade_descriptors(scene, previous_vox, positions_vox)], axis=-1)
        logits, means, spreads = jnp.split(self.mlp(inputs), 3, axis=-1)
        typical = np.linspace(-1.6, -0.8, logits.shape[-1], dtype=np.float32)
        # The floor keeps a component from collapsing onto one of a tracker's discrete durations.
        return Durations(jax.nn.log_softmax(logits), means + typical, jnp.log(0.05 + jax.nn.softplus(spreads - 0.5)))
