"""GazeformerISP (Chen et al. 2024): Gazeformer's trunk, made particular to each reader, with maps for positions."""

import math

import jax
import jax.numpy as jnp
from flax import nnx
from jaxtyping import Array, ArrayLike, Float

from ctsearcher_jax.config import GazeformerISPConfig
from ctsearcher_jax.models.base import Signature
from ctsearcher_jax.models.layers import MLP, Dense, Init, Seeds, fork
from ctsearcher_jax.models.matmul import matmul
from ctsearcher_jax.models.trunk import Trunk
from ctsearcher_jax.models.variant_maps import ANY, MapHead, VariantModel, Variants


class _Focus(nnx.Module):
    """Additive attention: which of the items matter, given a cue."""

    def __init__(self, width: int, cue_width: int, hidden: int, init: Init) -> None:
        self.of_items, self.of_cue = Dense(width, hidden, init), Dense(cue_width, hidden, init)
        self.score = Dense(hidden, 1, init, bias=False)

    def __call__(self, items: Float[Array, "*rows items width"], cue: Array) -> Float[Array, "*rows items 1"]:
        return jax.nn.softmax(self.score(jnp.tanh(self.of_items(items) + self.of_cue(cue))), axis=-2)


class GazeformerISP(VariantModel):
    """A variant is a reader. No one in particular is any of them, at random."""

    config_type = GazeformerISPConfig

    def __init__(self, config: GazeformerISPConfig, signature: Signature, init: Init) -> None:
        self.config, self.trunk, self.dtype = config, Trunk(config, signature, init), init.dtype
        self.grid = self.trunk.grid
        width, own, cells = config.width, config.reader_width, math.prod(self.trunk.grid)
        self.reader_embedding = init.normal(1.0, max(len(signature.readers), 1), own)
        self.task_focus, self.observer_focus = _Focus(width, width, width // 2, init), _Focus(width, own, 2 * own, init)
        self.spatial, self.semantic = Dense(cells, cells, init), Dense(2 * width, width, init)
        self.spatial_bias, self.semantic_bias = (
            MLP(own, width // 2, size, init, dropout_rate=config.dropouts[0]) for size in (cells, width)
        )
        self.integration = Dense(2 * width, width, init)
        self.map_heads = nnx.List(MapHead(width, config.heads, init) for _ in range(config.maps))
        self.map_focus = _Focus(width, own, width // 2, init)
        self.stop_head, self.duration_head = Dense(width, config.maps, init, gain=0.1), Dense(width, 2, init, gain=0.1)
        self.stop_head.bias = init.constant(-math.log(config.max_fixations), config.maps)

    def load_pretrained(self) -> None:
        self.trunk.embed_task(self.config)

    def _integrated(self, memory: Array, task: Array, reader: Array, seeds: Seeds) -> Float[Array, "batch cells width"]:
        guided = jnp.concatenate(
            [memory * self.task_focus(memory, task), memory * self.observer_focus(memory, reader[:, None])], axis=-1
        )
        where = jax.nn.relu(self.spatial(guided.sum(axis=2))) + self.spatial_bias(reader, fork(seeds, 3))
        what = jax.nn.relu(self.semantic(guided.sum(axis=1))) + self.semantic_bias(reader, fork(seeds, 4))
        return self.integration(jnp.concatenate([memory, where[:, :, None] * what[:, None]], axis=-1))

    def encode(self, inputs: dict[str, ArrayLike], seeds: Seeds) -> Variants:
        memory, task = self.trunk.remember(inputs["features"], seeds)
        table, batch = jnp.asarray(self.reader_embedding.get_value()), len(memory)
        # Each volume is followed by its copies, so that examples stay on their devices.
        memory = jnp.repeat(memory, len(table), axis=0)
        reader, seeds = jnp.tile(table, (batch, 1)), None if seeds is None else jnp.repeat(seeds, len(table))
        memory = self._integrated(memory, task, reader, seeds)
        decoded = self.trunk.decode(memory, seeds)
        codes, cells = self.trunk.step_codes.get_value(), memory + self.trunk.cell_codes
        maps = jnp.stack([head(decoded, codes, cells) for head in self.map_heads], axis=2)
        seen = jax.vmap(lambda maps, memory: matmul(maps, memory, self.dtype))(maps, memory) / memory.shape[1]
        weights = self.map_focus(seen, reader[:, None, None])
        logits, stop = (weights * maps).sum(axis=2), (weights[..., 0] * self.stop_head(decoded)).sum(axis=2)
        odds = stop - jax.nn.logsumexp(logits, axis=-1)
        of_reader = jnp.tile(jnp.arange(ANY, len(table)), (batch, 1))
        return Variants.of(logits, odds, self.duration_head(decoded), jnp.asarray(inputs["shape"]), of_reader)
