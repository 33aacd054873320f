"""The autoregressive decoder: stop, then slice, cell, offset in the cell, and duration."""

import functools
import itertools
import math
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from flax import nnx
from jax import lax
from jaxtyping import Array, ArrayLike, Float, Int, Key

from ctsearcher_jax.config import CTSearcherARConfig
from ctsearcher_jax.models import voxel_maps
from ctsearcher_jax.models.base import Batch, Cells, Model, Objective, Paths, Signature, Terms
from ctsearcher_jax.models.ct_searcher_ar import heads, history
from ctsearcher_jax.models.ct_searcher_ar.history import Scene, Trail
from ctsearcher_jax.models.layers import (
    MLP,
    Dense,
    Init,
    LayerNorm,
    Seeds,
    TransformerLayer,
    apply_layer,
    dropout,
    fork,
    normalise,
    sinusoidal_encoding,
)

_ANONYMOUS_SHARE = 0.2  # Of training scanpaths, so that the model can also read as no one in particular.


def _per_path(function: Callable[..., Any], scenes: Scene, *per_path: Any) -> Any:
    return jax.vmap(jax.vmap(function, (None, *[0] * len(per_path))))(scenes, *per_path)


def _log(probs: Float[Array, "*shape"]) -> Float[Array, "*shape"]:
    return jnp.log(probs + 1e-30)


class CTSearcherAR(Model):
    config_type = CTSearcherARConfig

    def __init__(self, config: CTSearcherARConfig, signature: Signature, init: Init) -> None:
        self.config, self.grid, width = config, signature.grid, config.width
        self.cell_sizes = self.grid, width, 0
        self.projection = MLP(signature.channels, 2 * width, width, init, jax.nn.silu, config.dropout)
        self.encoder_layers = nnx.List(
            TransformerLayer(width, config.heads, 2 * width, config.dropout, init) for _ in range(config.encoder_layers)
        )
        self.cell_key, self.level_key = (Dense(width, width, init), MLP(2 * width, width, width, init, jax.nn.silu))
        self.summary = Dense(width + 1, width, init)

        # The decoder is too small to gain from bfloat16, and in float32 its samples match their log_prob.
        init = init.computing_in(jnp.float32)
        self.reader = init.normal(0.1, len(signature.readers) + 1, width)
        self.step_input = MLP(width + history.NUM_DESCRIPTORS, 2 * width, width, init, jax.nn.silu)
        self.recurrent_layers = nnx.List(history.RecurrentLayer(width, init) for _ in range(config.recurrent_layers))
        self.norm, self.visits = LayerNorm(width, init), history.Visits(init)
        self.stop_head = MLP(width, width, 1, init, jax.nn.silu, gain=0.1)
        self.slice_head = heads.SliceHead(width, init)
        self.cell_head = heads.CellHead(width, config.position_components, init)
        self.offset_head = heads.OffsetHead(width, init)
        self.duration_head = heads.DurationHead(width, config.duration_components, init)

    def encode(self, inputs: dict[str, ArrayLike], seeds: Seeds) -> Scene:
        config, shape = self.config, jnp.asarray(inputs["shape"])
        features = normalise(jnp.asarray(inputs["features"], jnp.float32).reshape(len(shape), math.prod(self.grid), -1))
        tokens = self.projection(dropout(features, config.feature_dropout, fork(seeds, 0)), fork(seeds, 1))
        tokens += sinusoidal_encoding(self.grid, config.width)
        for index, layer in enumerate(self.encoder_layers):
            tokens = apply_layer(layer, config.remat, tokens, fork(seeds, 3 + index))
        tokens = dropout(normalise(tokens), config.dropout, fork(seeds, 2))
        cells = jnp.moveaxis(tokens.reshape(len(shape), *self.grid, -1), 3, 1)
        levels = self.level_key(jnp.concatenate([cells.mean(axis=(2, 3)), cells.max(axis=(2, 3))], axis=-1))
        summary = self.summary(jnp.concatenate([levels.mean(axis=1), jnp.log(shape[:, 2:]) / 4], axis=-1))
        return Scene(cells, self.cell_key(cells), levels, summary, shape)

    def encode_cells(self, inputs: dict[str, ArrayLike], seeds: Seeds) -> tuple[Scene, Cells]:
        scene = self.encode(inputs, seeds)
        return scene, Cells(jnp.moveaxis(scene[0], 1, 3).reshape(len(scene.shape), -1, self.config.width))

    def _states(
        self,
        scene: Scene,
        trail: Trail,
        reader: Array,
        steps: Int[Array, "steps"],
        memory: Float[Array, "layers width"],
    ) -> tuple[Float[Array, "steps width"], Float[Array, "layers width"]]:
        """Each step's summary of its history, and the recurrent state after the last."""
        there = jnp.where(steps[:, None] > 0, scene.features_of(scene.cell_of(trail.before(steps))), 0)
        x = self.step_input(jnp.concatenate([there, history.descriptors(scene, trail, steps)], axis=-1))
        x += scene.summary + jnp.asarray(self.reader.get_value())[reader]
        memories = []
        for layer, state in zip(self.recurrent_layers, memory, strict=True):
            x, state = layer(x, state)
            memories.append(state)
        return self.norm(x), jnp.stack(memories)

    def _empty_memory(self) -> Float[Array, "layers width"]:
        return jnp.zeros((self.config.recurrent_layers, self.config.width))

    def _stop_log_odds(self, states: Float[Array, "steps width"], steps: Int[Array, "steps"]) -> Float[Array, "steps"]:
        return jnp.where(
            steps > 0, 3 * self.stop_head(states)[:, 0] - math.log(self.config.max_fixations), heads.IMPOSSIBLE
        )

    def _slices(self, scene: Scene, trail: Trail, steps: Array, states: Array) -> heads.Slices:
        return self.slice_head(scene, states, trail.before(steps), self.visits.of_levels(scene, trail, steps))

    def _cell_probs(
        self, scene: Scene, trail: Trail, steps: Array, states: Array, levels: Array
    ) -> Float[Array, "steps columns rows"]:
        return self.cell_head(
            scene, states, trail.before(steps), levels, self.visits.of_plane(scene, trail, steps, levels)
        )

    def _teacher_forced(self, judge: Callable[..., Any], scenes: Scene, paths: Paths) -> Any:
        """`judge(scene, trail, steps, states)` for all steps at once, or in stretches for an overlong path."""

        def of_path(scene: Scene, positions_vox: Array, durations_s: Array, reader: Array) -> Any:
            trail, length = Trail.of(scene, positions_vox, durations_s), len(durations_s)

            def stretch(memory: Array, steps: Array) -> tuple[Array, Any]:
                states, memory = self._states(scene, trail, reader, steps, memory)
                return memory, judge(scene, trail, steps, states)

            size = min(length, self.config.max_fixations)
            if size == length:
                return stretch(self._empty_memory(), jnp.arange(length))[1]
            _, judged = lax.scan(stretch, self._empty_memory(), jnp.arange(length + -length % size).reshape(-1, size))
            return jax.tree.map(lambda array: array.ravel()[:length], judged)

        return _per_path(of_path, scenes, paths.positions_vox, paths.durations_s, paths.readers)

    def factor_log_probs(self, context: Scene, paths: Paths) -> dict[str, Float[Array, "batch paths steps"]]:
        """Each factor's log probability at each step, 0 past the end. Densities are per voxel² and second."""

        def judge(scene: Scene, trail: Trail, steps: Array, states: Array) -> dict[str, Array]:
            positions, previous = trail.positions_vox[steps], trail.before(steps)
            cells, slices = scene.cell_of(positions), voxel_maps.nearest_voxels(positions, scene.shape)[:, 2]
            cell_probs = self._cell_probs(scene, trail, steps, states, cells[:, 2])
            return {
                "stop": self._stop_log_odds(states, steps),
                "slice": self._slices(scene, trail, steps, states).log_prob(slices, slices + 1),
                "cell": _log(cell_probs[jnp.arange(len(steps)), cells[:, 0], cells[:, 1]]),
                "offset": self.offset_head(scene, states, previous, cells).log_density(positions),
                "duration": self.duration_head(scene, states, previous, positions).log_density(
                    trail.durations_s[steps]
                ),
            }

        factors = self._teacher_forced(judge, context, paths)
        stop, is_end = factors["stop"], jnp.arange(paths.durations_s.shape[-1]) == paths.lengths[..., None]
        factors = {
            name: jnp.where(paths.is_fixation, each, 0)
            for name, each in (factors | {"stop": jax.nn.log_sigmoid(-stop)}).items()
        }
        return factors | {"stop": jnp.where(is_end, jax.nn.log_sigmoid(stop), factors["stop"])}

    def log_prob(self, context: Scene, paths: Paths) -> Float[Array, "batch paths"]:
        return jnp.asarray(sum(self.factor_log_probs(context, paths).values())).sum(axis=-1)

    def objectives(self, stage: str) -> tuple[Objective, ...]:
        return (Objective(CTSearcherAR.loss),)

    def loss(self, context: Scene, batch: Batch) -> Terms:
        paths = batch.paths
        if self.config.reader_embedding:
            paths = paths._replace(
                readers=jnp.where(
                    dropout(jnp.ones(paths.readers.shape), _ANONYMOUS_SHARE, fork(batch.seeds, 1000)) > 0,
                    paths.readers,
                    0,
                )
            )
        return {name: -each.mean(axis=-1) for name, each in self.factor_log_probs(context, paths).items()}

    def bin_log_prob(
        self, context: Scene, paths: Paths, bins: tuple[int, int, int]
    ) -> Float[Array, "batch paths steps"]:
        # How many cells a bin can touch along each axis.
        spans = [
            1 if count % cells == 0 else -(-cells // count) + (cells % count > 0)
            for cells, count in zip(self.grid, bins, strict=True)
        ]

        def judge(scene: Scene, trail: Trail, steps: Array, states: Array) -> Array:
            chosen = voxel_maps.bins_of_positions(trail.positions_vox[steps], scene.shape, bins)
            start, stop = (voxel_maps.first_voxel_of(chosen + side, scene.shape, jnp.array(bins)) for side in (0, 1))
            first, slices, edges = (
                scene.cell_of(start.astype(jnp.float32)),
                self._slices(scene, trail, steps, states),
                heads.cell_edges(scene, 2),
            )

            def in_cell(shift: Array) -> Array:
                cells = jnp.minimum(first + shift, jnp.array(self.grid) - 1)
                x, y, level = cells.T
                log_prob = (
                    slices.log_prob(jnp.maximum(start[:, 2], edges[level]), jnp.minimum(stop[:, 2], edges[level + 1]))
                    + _log(self._cell_probs(scene, trail, steps, states, level)[jnp.arange(len(steps)), x, y])
                    + self.offset_head(scene, states, trail.before(steps), cells).log_prob(start[:, :2], stop[:, :2])
                )
                return jnp.where((cells == first + shift).all(axis=-1), log_prob, heads.IMPOSSIBLE)

            return jax.nn.logsumexp(lax.map(in_cell, jnp.array(list(itertools.product(*map(range, spans))))), axis=0)

        return self._teacher_forced(judge, context, paths)

    def _next(
        self, step: Array, temperature: Any, scene: Scene, trail: Trail, memory: Array, reader: Array, key: Array
    ) -> tuple[Trail, Array, Array, Array]:
        """Draws one step: a trail of one fixation, the new memory, whether it stops, and the log density."""
        steps, keys = step[None], jax.random.split(jax.random.fold_in(key, step), 5)
        states, memory = self._states(scene, trail, reader, steps, memory)
        previous, stop = trail.before(steps), self._stop_log_odds(states, steps)[0]
        slices = self._slices(scene, trail, steps, states)
        z = slices.sample(keys[0], temperature)
        level = scene.cell_of(jnp.array([0.0, 0.0, z]))[2]
        cell_probs = self._cell_probs(scene, trail, steps, states, level[None]).ravel()
        cell = heads.draw(keys[1], jnp.log(cell_probs) / temperature)
        offsets = self.offset_head(
            scene, states, previous, jnp.array([[cell // self.grid[1], cell % self.grid[1], level]])
        )
        position = jnp.append(offsets.sample(keys[2], temperature), z)[None]
        durations = self.duration_head(scene, states, previous, position)
        duration = durations.sample(keys[3], temperature)[None]
        stops = jax.random.uniform(keys[4]) < jax.nn.sigmoid(stop)
        fixation = (
            slices.log_prob(z[None], z[None] + 1)
            + _log(cell_probs[cell])
            + offsets.log_density(position)
            + durations.log_density(duration)
        )
        log_prob = jnp.where(stops, jax.nn.log_sigmoid(stop), jax.nn.log_sigmoid(-stop) + fixation[0])
        return Trail.of(scene, position, duration), memory, stops, log_prob

    def sample_with_log_prob(
        self, context: Scene, keys: Key[Array, "batch paths"], readers: Int[Array, "batch paths"], temperature: Any
    ) -> tuple[Paths, Float[Array, "batch paths"]]:
        """One loop over steps, which ends when every path has. The density is the model's at temperature 1."""
        limit = self.config.max_fixations

        def advance(state: tuple[Any, ...]) -> tuple[Any, ...]:
            step, trails, memories, lengths, totals = state
            latest, memories, stops, log_probs = _per_path(
                functools.partial(self._next, step, temperature), context, trails, memories, readers, keys
            )
            trails = jax.tree.map(
                lambda whole, new: lax.dynamic_update_slice_in_dim(whole, new, step, 2), trails, latest
            )
            running = lengths == step
            return (step + 1, trails, memories, lengths + (running & ~stops), totals + jnp.where(running, log_probs, 0))

        trails, memories = _per_path(
            lambda scene, _: (Trail.of(scene, jnp.zeros((limit, 3)), jnp.ones(limit)), self._empty_memory()),
            context,
            keys,
        )
        start = (jnp.int32(0), trails, memories, jnp.zeros(keys.shape, jnp.int32), jnp.zeros(keys.shape))
        _, trails, _, lengths, totals = lax.while_loop(
            lambda state: (state[0] < limit) & (state[3] == state[0]).any(), advance, start
        )
        return Paths(trails.positions_vox, trails.durations_s, lengths, readers), totals

    def sample(
        self, context: Scene, keys: Key[Array, "batch paths"], readers: Int[Array, "batch paths"], temperature: Any
    ) -> Paths:
        return self.sample_with_log_prob(context, keys, readers, temperature)[0]
