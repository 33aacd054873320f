"""GazeformerISP (Chen et al. 2024): Gazeformer's trunk, made particular to each reader, with maps for positions."""

import math
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from flax import nnx
from jaxtyping import Array, ArrayLike, Float, Int, Key

from ctsearcher_jax.config import GazeformerISPConfig
from ctsearcher_jax.models import step_maps
from ctsearcher_jax.models.base import Batch, Model, Objective, Paths, Signature, Terms
from ctsearcher_jax.models.baselines.trunk import Trunk
from ctsearcher_jax.models.layers import MLP, Attention, Dense, Init, LayerNorm, Seeds, fork
from ctsearcher_jax.models.matmul import matmul, product
from ctsearcher_jax.models.step_maps import StepMaps


class _Focus(nnx.Module):
    """Additive attention: which of the items matter, given a cue."""

    def __init__(self, width: int, cue_width: int, hidden: int, init: Init) -> None:
        self.of_items, self.of_cue = Dense(width, hidden, init), Dense(cue_width, hidden, init)
        self.score = Dense(hidden, 1, init, bias=False)

    def __call__(self, items: Float[Array, "*rows items width"], cue: Array) -> Float[Array, "*rows items 1"]:
        return jax.nn.softmax(self.score(jnp.tanh(self.of_items(items) + self.of_cue(cue))), axis=-2)


class _MapHead(nnx.Module):
    """Its map is a step's attention to the cells, averaged over the heads."""

    def __init__(self, width: int, heads: int, init: Init) -> None:
        self.attention, self.norm = Attention(width, heads, init), LayerNorm(width, init)
        self.query, self.key = (Dense(width, width, init, gain=math.sqrt(0.5)) for _ in range(2))
        self.heads, self.dtype = heads, init.dtype

    def __call__(self, decoded: Array, step_codes: Any, cells: Array) -> Float[Array, "batch steps cells"]:
        decoded = self.norm(decoded + self.attention(decoded + step_codes, decoded + step_codes))
        query, key = (
            each.reshape(*each.shape[:2], self.heads, -1)
            for each in (self.query(decoded + step_codes), self.key(cells))
        )
        scores = product("bshd,bchd->bhsc", query, key, self.dtype) / math.sqrt(query.shape[-1])
        return jnp.log(jax.nn.softmax(scores).mean(axis=1) + 1e-16)


class GazeformerISP(Model):
    """Its context is StepMaps with a leading axis of readers. No one in particular is any of them, at random."""

    config_type = GazeformerISPConfig

    def __init__(self, config: GazeformerISPConfig, signature: Signature, init: Init) -> None:
        self.config, self.trunk, self.dtype = config, Trunk(config, signature, init), init.dtype
        width, own, cells = config.width, config.reader_width, math.prod(self.trunk.grid)
        self.reader_embedding = init.normal(1.0, max(len(signature.readers), 1), own)
        self.task_focus, self.observer_focus = _Focus(width, width, width // 2, init), _Focus(width, own, 2 * own, init)
        self.spatial, self.semantic = Dense(cells, cells, init), Dense(2 * width, width, init)
        self.spatial_bias, self.semantic_bias = (
            MLP(own, width // 2, size, init, dropout_rate=config.dropouts[0]) for size in (cells, width)
        )
        self.integration = Dense(2 * width, width, init)
        self.map_heads = nnx.List(_MapHead(width, config.heads, init) for _ in range(config.maps))
        self.map_focus = _Focus(width, own, width // 2, init)
        self.stop_head, self.duration_head = Dense(width, config.maps, init, gain=0.1), Dense(width, 2, init, gain=0.1)
        self.stop_head.bias = init.constant(-math.log(config.max_fixations), config.maps)

    def load_pretrained(self) -> None:
        self.trunk.embed_task()

    def _integrated(self, memory: Array, task: Array, reader: Array, seeds: Seeds) -> Float[Array, "batch cells width"]:
        guided = jnp.concatenate(
            [memory * self.task_focus(memory, task), memory * self.observer_focus(memory, reader[:, None])], axis=-1
        )
        where = jax.nn.relu(self.spatial(guided.sum(axis=2))) + self.spatial_bias(reader, fork(seeds, 3))
        what = jax.nn.relu(self.semantic(guided.sum(axis=1))) + self.semantic_bias(reader, fork(seeds, 4))
        return self.integration(jnp.concatenate([memory, where[:, :, None] * what[:, None]], axis=-1))

    def encode(self, inputs: dict[str, ArrayLike], seeds: Seeds) -> StepMaps:
        memory, task = self.trunk.remember(inputs["features"], seeds)
        table, batch = jnp.asarray(self.reader_embedding.get_value()), len(memory)
        # Each volume is followed by its copies, so that examples stay on their devices.
        memory, shape = (jnp.repeat(jnp.asarray(each), len(table), axis=0) for each in (memory, inputs["shape"]))
        reader, seeds = jnp.tile(table, (batch, 1)), None if seeds is None else jnp.repeat(seeds, len(table))
        memory = self._integrated(memory, task, reader, seeds)
        decoded = self.trunk.decode(memory, seeds)
        codes, cells = self.trunk.step_codes.get_value(), memory + self.trunk.cell_codes
        maps = jnp.stack([head(decoded, codes, cells) for head in self.map_heads], axis=2)
        seen = jax.vmap(lambda maps, memory: matmul(maps, memory, self.dtype))(maps, memory) / memory.shape[1]
        weights = self.map_focus(seen, reader[:, None, None])
        logits, stop = (weights * maps).sum(axis=2), (weights[..., 0] * self.stop_head(decoded)).sum(axis=2)
        odds, duration = stop - jax.nn.logsumexp(logits, axis=-1), self.duration_head(decoded)
        flat = StepMaps(logits, odds, step_maps.lengths_by_hazard(odds), duration[..., 0], duration[..., 1] / 2, shape)
        return jax.tree.map(lambda each: each.reshape(batch, -1, *each.shape[1:]).swapaxes(0, 1), flat)

    def objectives(self, stage: str) -> tuple[Objective, ...]:
        return (Objective(GazeformerISP.loss),)

    @staticmethod
    def _shares(context: StepMaps, readers: Array) -> Float[Array, "readers batch paths"]:
        count = len(context.shape)
        return jnp.where(readers == 0, 1 / count, readers == 1 + jnp.arange(count)[:, None, None])

    def _mixed(self, log_prob: Callable[[StepMaps], Array], context: StepMaps, paths: Paths) -> Array:
        each = jax.vmap(log_prob)(context)
        shares = self._shares(context, paths.readers)
        return jax.nn.logsumexp(each + jnp.log(jnp.expand_dims(shares, range(3, each.ndim))), axis=0)

    def loss(self, context: StepMaps, batch: Batch) -> Terms:
        """Equation 24 of CT-ScanGaze, as means over a path's fixations."""
        paths = batch.paths

        def terms(maps: StepMaps) -> Terms:
            cells = paths.mean_over_fixations(step_maps.voxel_log_probs(maps, paths, self.trunk.grid))
            durations = step_maps.duration_losses(maps, paths, batch.seeds, self.config.duration_loss)
            ending = step_maps.length_log_probs(maps, paths) / jnp.maximum(paths.is_fixation.sum(axis=-1), 1)
            return {"cross_entropy": -cells - ending, "duration": paths.mean_over_fixations(durations)}

        shares = self._shares(context, paths.readers)
        return {name: (shares * term).sum(axis=0) for name, term in jax.vmap(terms)(context).items()}

    def sample(
        self, context: StepMaps, keys: Key[Array, "batch paths"], readers: Int[Array, "batch paths"], temperature: Any
    ) -> Paths:
        anyone = jax.vmap(
            jax.vmap(lambda key: jax.random.randint(jax.random.fold_in(key, 7), (), 0, len(context.shape)))
        )
        chosen = jnp.where(readers == 0, anyone(keys), readers - 1), *jnp.indices(keys.shape)
        settings = temperature, self.trunk.grid, self.config.duration_loss
        drawn = jax.vmap(lambda maps: step_maps.sample(maps, keys, *settings))(context)
        return Paths(drawn[0][chosen], drawn[1][chosen], drawn[2][chosen], readers)

    def log_prob(self, context: StepMaps, paths: Paths) -> Float[Array, "batch paths"]:
        settings = self.trunk.grid, self.config.duration_loss
        return self._mixed(lambda maps: step_maps.log_prob(maps, paths, *settings), context, paths)

    def bin_log_prob(
        self, context: StepMaps, paths: Paths, bins: tuple[int, int, int]
    ) -> Float[Array, "batch paths steps"]:
        return self._mixed(lambda maps: step_maps.bin_log_probs(maps, paths, bins, self.trunk.grid), context, paths)
