"""CT-Searcher (Pham et al. 2025, section 4): one learned query per fixation, all decoded at once."""

import functools
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from flax import nnx
from jax import lax
from jaxtyping import Array, ArrayLike, Float, Int, Key

from ctsearcher_jax.config import CTSearcherConfig
from ctsearcher_jax.models import voxel_maps
from ctsearcher_jax.models.base import (
    DURATION_RANGE_S,
    Batch,
    Model,
    Objective,
    Paths,
    Signature,
    Terms,
    log_normal_log_prob,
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


class Decoded(NamedTuple):
    cell_logits: Float[Array, "batch steps cells"]
    stop_log_odds: Float[Array, "batch steps"]
    duration_mean: Float[Array, "batch steps"]
    duration_log_std: Float[Array, "batch steps"]
    shape: Int[Array, "batch 3"]


class CTSearcher(Model):
    config_type = CTSearcherConfig

    def __init__(self, config: CTSearcherConfig, signature: Signature, init: Init) -> None:
        self.config, self.grid, self.dtype = config, signature.grid, init.dtype
        width = config.width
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

    def encode(self, inputs: dict[str, ArrayLike], seeds: Seeds) -> Decoded:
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
        return Decoded(
            logits[..., :-1],
            logits[..., -1] - jax.nn.logsumexp(logits[..., :-1], axis=-1),
            self.duration_mean(decoded)[..., 0],
            0.5 * self.duration_log_variance(decoded)[..., 0],
            jnp.asarray(inputs["shape"]),
        )

    def objectives(self, stage: str) -> tuple[Objective, ...]:
        return (Objective(CTSearcher.loss),)

    def _voxel_log_prob(self, context: Decoded, paths: Paths) -> Float[Array, "batch paths steps"]:
        log_prob = functools.partial(voxel_maps.voxel_log_prob, grid=self.grid)
        return jax.vmap(log_prob)(context.cell_logits, paths.positions_vox, context.shape)

    def loss(self, context: Decoded, batch: Batch) -> Terms:
        """Equations 7 and 9. Every step after a path's end is trained towards stop."""
        paths, stop = batch.paths, context.stop_log_odds[:, None]
        continuing = jax.nn.log_sigmoid(-stop) + self._voxel_log_prob(context, paths)
        mean, log_std = context.duration_mean[:, None], context.duration_log_std[:, None]
        if self.config.duration_loss == "l1":
            noise = jax.vmap(lambda seed: jax.random.normal(jax.random.key(seed), paths.durations_s.shape[1:]))(
                batch.seeds
            )
            duration = jnp.abs(mean + noise * jnp.exp(log_std) - paths.durations_s)
        else:
            duration = -log_normal_log_prob(paths.durations_s, mean, log_std)
        return {
            "cross_entropy": -jnp.where(paths.is_fixation, continuing, jax.nn.log_sigmoid(stop)).mean(axis=-1),
            "duration": jnp.where(paths.is_fixation, duration, 0).mean(axis=-1),
        }

    def _ended_by(self, context: Decoded) -> Float[Array, "batch steps"]:
        """p(length <= i). That is what step i's stop probability learns, so it is not drawn afresh at each step."""
        return lax.cummax(jax.nn.sigmoid(context.stop_log_odds).at[:, 0].set(0), axis=1)

    def sample(
        self, context: Decoded, keys: Key[Array, "batch paths"], readers: Int[Array, "batch paths"], temperature: Any
    ) -> Paths:
        def of_volume(context: Decoded, ended_by: Array, keys: Array) -> tuple[Array, Array, Array]:
            log_masses = voxel_maps.cell_log_masses(context.cell_logits / temperature, context.shape, self.grid)
            cumulative_masses = jnp.cumsum(jax.nn.softmax(log_masses), axis=-1)

            def one(key: Array) -> tuple[Array, Array, Array]:
                position_key, duration_key, length_key = jax.random.split(key, 3)
                noise = jax.random.normal(duration_key, context.duration_mean.shape)
                durations = context.duration_mean + noise * jnp.exp(context.duration_log_std)
                return (
                    voxel_maps.sample_voxels(position_key, cumulative_masses, context.shape, self.grid).astype(
                        jnp.float32
                    ),
                    jnp.clip(durations if self.config.duration_loss == "l1" else jnp.exp(durations), *DURATION_RANGE_S),
                    (ended_by <= jax.random.uniform(length_key)).sum(),
                )

            return jax.vmap(one)(keys)

        return Paths(*jax.vmap(of_volume)(context, self._ended_by(context), keys), readers)

    def log_prob(self, context: Decoded, paths: Paths) -> Float[Array, "batch paths"]:
        mean, log_std = context.duration_mean[:, None], context.duration_log_std[:, None]
        if self.config.duration_loss == "l1":
            duration = jax.scipy.stats.norm.logpdf(paths.durations_s, mean, jnp.exp(log_std))
        else:
            duration = log_normal_log_prob(paths.durations_s, mean, log_std)
        length_probs = jnp.diff(self._ended_by(context), axis=1, prepend=0.0, append=1.0)
        length_prob = jnp.take_along_axis(length_probs, jnp.minimum(paths.lengths, self.config.max_fixations), axis=1)
        fixations = jnp.where(paths.is_fixation, self._voxel_log_prob(context, paths) + duration, 0)
        return fixations.sum(axis=-1) + jnp.log(jnp.maximum(length_prob, 1e-30))

    def bin_log_prob(
        self, context: Decoded, paths: Paths, bins: tuple[int, int, int]
    ) -> Float[Array, "batch paths steps"]:
        """Fixations past the last query are judged by that query's map."""
        steps = jnp.minimum(jnp.arange(paths.durations_s.shape[-1]), self.config.max_fixations - 1)

        def of_volume(logits: Array, positions_vox: Array, shape: Array) -> Array:
            x, y, z = jnp.unstack(voxel_maps.bins_of_positions(positions_vox, shape, bins), axis=-1)
            return voxel_maps.bin_log_probs(logits, shape, self.grid, bins)[steps, x, y, z]

        return jax.vmap(of_volume)(context.cell_logits, paths.positions_vox, context.shape)
