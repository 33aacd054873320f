"""Gazeformer (Mondal et al. 2023): each step regresses x, y, z and a duration, and says whether it is a fixation."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from flax import nnx
from jaxtyping import Array, ArrayLike, Float, Int, Key

from ctsearcher_jax.config import GazeformerConfig
from ctsearcher_jax.models.base import Batch, Model, Objective, ParameterGroup, Paths, Signature, Terms, normal_noise
from ctsearcher_jax.models.layers import Dense, Init, Seeds, dropout, fork
from ctsearcher_jax.models.trunk import Trunk


class Regressed(NamedTuple):
    """Of x, y and z as shares of the extent, and of seconds."""

    mean: Float[Array, "batch steps 4"]
    log_std: Float[Array, "batch steps 4"]
    padding_log_odds: Float[Array, "batch steps"]
    shape: Int[Array, "batch 3"]


class Gazeformer(Model):
    config_type = GazeformerConfig

    def __init__(self, config: GazeformerConfig, signature: Signature, init: Init) -> None:
        self.config, self.trunk, width = config, Trunk(config, signature, init), config.width
        self.joint_projection = Dense(2 * width, width, init)
        self.start = init.normal(0.1, width)  # A linear map of the centre's code, which is a constant.
        # bfloat16 would place gaze no finer than 1/256 of the extent.
        head = init.computing_in(jnp.float32)
        self.position_head, self.duration_head = Dense(width, 6, head, gain=0.03), Dense(width, 2, head, gain=0.03)
        self.position_head.bias = init.constant([0.5] * 3 + [-4.0] * 3, 6)
        self.duration_head.bias = init.constant([0.3, -4.0], 2)
        self.validity_head = Dense(width, 2, head, gain=0.1)

    def load_pretrained(self) -> None:
        self.trunk.embed_task(self.config)

    def encode(self, inputs: dict[str, ArrayLike], seeds: Seeds) -> Regressed:
        memory, task = self.trunk.remember(inputs["features"], seeds)
        joint = self.joint_projection(jnp.concatenate([memory, jnp.broadcast_to(task, memory.shape)], axis=-1))
        joint = dropout(jax.nn.relu(joint), self.config.dropouts[1], fork(seeds, 3))
        decoded = self.trunk.decode(joint, seeds, jnp.asarray(self.start.get_value()))
        position, duration = self.position_head(decoded), self.duration_head(decoded)
        return Regressed(
            jnp.concatenate([position[..., :3], duration[..., :1]], axis=-1),
            0.5 * jnp.concatenate([position[..., 3:], duration[..., 1:]], axis=-1),
            jnp.diff(self.validity_head(decoded))[..., 0],
            jnp.asarray(inputs["shape"]),
        )

    def objectives(self, stage: str) -> tuple[Objective, ...]:
        slow = ("encoder", "input_projection", "memory_projection", "validity_head")
        groups = (
            ParameterGroup(nnx.Any(*map(nnx.PathContains, slow)), self.config.rate_scales[0]),
            ParameterGroup(nnx.PathContains("duration_head"), self.config.rate_scales[1]),
            ParameterGroup(),
        )
        return (Objective(Gazeformer.loss, groups),)

    def loss(self, context: Regressed, batch: Batch) -> Terms:
        """Equations 22 and 23 of CT-ScanGaze."""
        paths, mean, log_std = batch.paths, context.mean[:, None], context.log_std[:, None]
        truth = jnp.concatenate([paths.shares(context.shape), paths.durations_s[..., None]], axis=-1)
        if self.config.regression_loss == "l1":
            errors = jnp.abs(mean + normal_noise(batch.seeds, truth.shape[1:]) * jnp.exp(log_std) - truth)
        else:
            errors = -jax.scipy.stats.norm.logpdf(truth, mean, jnp.exp(log_std))
        varies = jnp.pad(context.shape > 1, ((0, 0), (0, 1)), constant_values=True)  # An image has no z.
        odds = context.padding_log_odds[:, None]
        return {
            "regression": paths.mean_over_fixations((errors * varies[:, None, None]).sum(axis=-1)),
            "validity": -jax.nn.log_sigmoid(jnp.where(paths.is_fixation, -odds, odds)).mean(axis=-1),
        }

    def sample(
        self, context: Regressed, keys: Key[Array, "batch paths"], readers: Int[Array, "batch paths"], temperature: Any
    ) -> Paths:
        noise = jax.vmap(jax.vmap(lambda key: jax.random.normal(key, context.mean.shape[1:])))(keys)
        drawn = context.mean[:, None] + temperature * noise * jnp.exp(context.log_std[:, None])
        lengths = 1 + jnp.cumprod(context.padding_log_odds[:, 1:] <= 0, axis=1).sum(axis=1, keepdims=True)
        return Paths.at_shares(
            drawn[..., :3], drawn[..., 3], jnp.broadcast_to(lengths, keys.shape), readers, context.shape
        )
