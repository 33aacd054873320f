"""CT-Searcher (Pham et al. 2025, section 4): one learned query per fixation, all decoded at once."""

import functools
from typing import Any

import jax
import jax.numpy as jnp
from flax import nnx
from jax import lax
from jaxtyping import Array, ArrayLike, Float, Int, Key

from ctsearcher_jax.config import CTSearcherConfig
from ctsearcher_jax.models import step_maps
from ctsearcher_jax.models.base import (
    Batch,
    Cells,
    Model,
    Objective,
    Paths,
    Signature,
    Terms,
)
from ctsearcher_jax.models.layers import (
    MLP,
    Dense,
    Init,
    Seeds,
    TransformerLayer,
    apply_layer,
    fork,
    sinusoidal_encoding,
)
from ctsearcher_jax.models.matmul import matmul
from ctsearcher_jax.models.step_maps import StepMaps


def lengths_by_running_maximum(stop_log_odds: Float[Array, "batch steps"]) -> Float[Array, "batch steps_and_one"]:
    """Step i's stop probability learns p(length <= i), so it is not drawn afresh at each step."""
    ended_by = lax.cummax(jax.nn.sigmoid(stop_log_odds).at[:, 0].set(0), axis=1)
    return jnp.log(jnp.maximum(jnp.diff(ended_by, axis=1, prepend=0.0, append=1.0), 1e-30))


class CTSearcher(Model):
    config_type = CTSearcherConfig

    def __init__(self, config: CTSearcherConfig, signature: Signature, init: Init) -> None:
        self.config, self.grid, self.dtype = config, signature.grid, init.dtype
        width, self.cell_sizes = config.width, (signature.grid, config.width, 0)
        layer = functools.partial(
            TransformerLayer, width, config.heads, config.feed_forward_width, config.dropout, init
        )
        self.stop_token = init.normal(1.0, 1, 1, signature.channels)
        self.projection = MLP(signature.channels, config.mlp_width, width, init)
        self.encoder_layers = nnx.List(layer() for _ in range(config.encoder_layers))
        self.queries = init.normal(1.0, 1, config.max_fixations, width)
        self.decoder_layers = nnx.List(layer(decoder=True) for _ in range(config.decoder_layers))
        # Equation 4 does not scale its logits, so the heads start small and the first maps nearly flat.
        self.spatial_head = Dense(width, width, init, gain=1 / width)
        self.duration_mean = MLP(width, config.mlp_width, 1, init, gain=0.01)
        self.duration_log_variance = MLP(width, config.mlp_width, 1, init, gain=0.01)

    def encode(self, inputs: dict[str, ArrayLike], seeds: Seeds) -> StepMaps:
        return self.encode_cells(inputs, seeds)[0]

    def encode_cells(self, inputs: dict[str, ArrayLike], seeds: Seeds) -> tuple[StepMaps, Cells]:
        config, features = self.config, jnp.asarray(inputs["features"], jnp.float32)
        batch, channels = len(features), features.shape[-1]
        stop_token = jnp.broadcast_to(self.stop_token.get_value(), (batch, 1, channels))
        tokens = self.projection(jnp.concatenate([features.reshape(batch, -1, channels), stop_token], axis=1))
        encoding = (
            jnp.pad(sinusoidal_encoding(self.grid, config.width), ((0, 1), (0, 0)))
            if config.positional_encoding
            else 0.0
        )
        tokens += encoding
        for index, layer in enumerate(self.encoder_layers):
            tokens = apply_layer(layer, config.remat, tokens, fork(seeds, 2 * index))
        memory = tokens + encoding
        decoded = jnp.broadcast_to(self.queries.get_value(), (batch, config.max_fixations, config.width))
        for index, layer in enumerate(self.decoder_layers):
            decoded = apply_layer(layer, config.remat, decoded, fork(seeds, 2 * index + 1), memory)
        logits = jax.vmap(lambda heads, cells: matmul(heads, cells.T, self.dtype))(self.spatial_head(decoded), memory)
        stop = logits[..., -1] - jax.nn.logsumexp(logits[..., :-1], axis=-1)
        maps = StepMaps(
            logits[..., :-1],
            stop,
            lengths_by_running_maximum(stop),
            self.duration_mean(decoded)[..., 0],
            0.5 * self.duration_log_variance(decoded)[..., 0],
            jnp.asarray(inputs["shape"]),
        )
        return maps, Cells(memory[:, :-1])

    def objectives(self, stage: str) -> tuple[Objective, ...]:
        return (Objective(CTSearcher.loss),)

    def loss(self, context: StepMaps, batch: Batch) -> Terms:
        """Equations 7 and 9. Every step after a path's end is trained towards stop."""
        paths, stop = batch.paths, context.stop_log_odds[:, None]
        continuing = jax.nn.log_sigmoid(-stop) + step_maps.voxel_log_probs(context, paths, self.grid)
        return {
            "cross_entropy": -jnp.where(paths.is_fixation, continuing, jax.nn.log_sigmoid(stop)).mean(axis=-1),
            "duration": step_maps.duration_losses(context, paths, batch.seeds, self.config.duration_loss).mean(axis=-1),
        }

    def sample(
        self, context: StepMaps, keys: Key[Array, "batch paths"], readers: Int[Array, "batch paths"], temperature: Any
    ) -> Paths:
        return Paths(*step_maps.sample(context, keys, temperature, self.grid, self.config.duration_loss), readers)

    def log_prob(self, context: StepMaps, paths: Paths) -> Float[Array, "batch paths"]:
        return step_maps.log_prob(context, paths, self.grid, self.config.duration_loss)

    def bin_log_prob(
        self, context: StepMaps, paths: Paths, bins: tuple[int, int, int]
    ) -> Float[Array, "batch paths steps"]:
        return step_maps.bin_log_probs(context, paths, bins, self.grid)
