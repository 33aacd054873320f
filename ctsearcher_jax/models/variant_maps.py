"""Models that decode a set of maps for each variant of a volume: for each reader, or for each prompt."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from flax import nnx
from jaxtyping import Array, Float, Int, Key

from ctsearcher_jax.models import step_maps
from ctsearcher_jax.models.base import Batch, Model, Objective, Paths, Terms
from ctsearcher_jax.models.layers import Attention, Dense, Init, LayerNorm
from ctsearcher_jax.models.matmul import product
from ctsearcher_jax.models.step_maps import StepMaps

ANY = -1


class MapHead(nnx.Module):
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


class Variants(NamedTuple):
    maps: StepMaps  # With a leading axis of variants.
    of_reader: Int[Array, "batch readers_and_one"]  # Each reader's variant, or ANY for one at random.

    @classmethod
    def of(cls, logits: Array, stop_log_odds: Array, duration: Array, shape: Array, of_reader: Array) -> "Variants":
        """In the first three, each volume's variants follow one another. `duration` is a mean and a log variance."""
        lengths, shapes = step_maps.lengths_by_hazard(stop_log_odds), jnp.repeat(shape, len(logits) // len(shape), 0)
        flat = StepMaps(logits, stop_log_odds, lengths, duration[..., 0], duration[..., 1] / 2, shapes)
        return cls(
            jax.tree.map(lambda each: each.reshape(len(shape), -1, *each.shape[1:]).swapaxes(0, 1), flat), of_reader
        )

    def chosen_by(self, readers: Array) -> Int[Array, "batch paths"]:
        return jnp.take_along_axis(self.of_reader, readers, axis=1)

    def shares(self, readers: Array) -> Float[Array, "variants batch paths"]:
        count, chosen = len(self.maps.shape), self.chosen_by(readers)
        return jnp.where(chosen == ANY, 1 / count, chosen == jnp.arange(count)[:, None, None])

    def mixed(self, log_prob: Callable[[StepMaps], Array], readers: Array) -> Array:
        each = jax.vmap(log_prob)(self.maps)
        return jax.nn.logsumexp(each + jnp.log(jnp.expand_dims(self.shares(readers), range(3, each.ndim))), axis=0)


class VariantModel(Model):
    """Its context is Variants, and its config has a duration_loss."""

    grid: tuple[int, ...]

    def objectives(self, stage: str) -> tuple[Objective, ...]:
        return (Objective(VariantModel.loss, self.parameter_groups),)

    def loss(self, context: Variants, batch: Batch) -> Terms:
        """Equation 24 of CT-ScanGaze, as means over a path's fixations."""
        paths = batch.paths

        def terms(maps: StepMaps) -> Terms:
            cells = paths.mean_over_fixations(step_maps.voxel_log_probs(maps, paths, self.grid))
            durations = step_maps.duration_losses(maps, paths, batch.seeds, self.config.duration_loss)
            ending = step_maps.length_log_probs(maps, paths) / jnp.maximum(paths.is_fixation.sum(axis=-1), 1)
            return {"cross_entropy": -cells - ending, "duration": paths.mean_over_fixations(durations)}

        shares = context.shares(paths.readers)
        return {name: (shares * term).sum(axis=0) for name, term in jax.vmap(terms)(context.maps).items()}

    def sample(
        self, context: Variants, keys: Key[Array, "batch paths"], readers: Int[Array, "batch paths"], temperature: Any
    ) -> Paths:
        count, own = len(context.maps.shape), context.chosen_by(readers)
        anyone = jax.vmap(jax.vmap(lambda key: jax.random.randint(jax.random.fold_in(key, 7), (), 0, count)))
        chosen = jnp.where(own == ANY, anyone(keys), own), *jnp.indices(keys.shape)
        settings = temperature, self.grid, self.config.duration_loss
        drawn = jax.vmap(lambda maps: step_maps.sample(maps, keys, *settings))(context.maps)
        return Paths(drawn[0][chosen], drawn[1][chosen], drawn[2][chosen], readers)

    def log_prob(self, context: Variants, paths: Paths) -> Float[Array, "batch paths"]:
        settings = self.grid, self.config.duration_loss
        return context.mixed(lambda maps: step_maps.log_prob(maps, paths, *settings), paths.readers)

    def bin_log_prob(
        self, context: Variants, paths: Paths, bins: tuple[int, int, int]
    ) -> Float[Array, "batch paths steps"]:
        return context.mixed(lambda maps: step_maps.bin_log_probs(maps, paths, bins, self.grid), paths.readers)
