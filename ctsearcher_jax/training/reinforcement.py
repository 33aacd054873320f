"""Self-critical sequence training (Rennie et al. 2017), for any model with `log_prob`."""

from typing import Any

import jax
import jax.numpy as jnp
from flax import nnx
from jax import lax
from jaxtyping import Array, Float

from ctsearcher_jax.config import ReinforceConfig
from ctsearcher_jax.errors import InputError
from ctsearcher_jax.metrics import Protocol
from ctsearcher_jax.metrics.reward import scanmatch_matrix
from ctsearcher_jax.models import Batch, Model, Objective, Paths
from ctsearcher_jax.models.base import Terms
from ctsearcher_jax.models.sharding import on_each_device


def rewards(samples: Paths, truths: Paths, shapes: Array, protocol: Protocol) -> Float[Array, "batch samples paths"]:
    """The harmonic mean of ScanMatch with and without duration."""

    def of_volume(inputs: tuple[Paths, Paths, Array]) -> Array:
        samples, truths, shape = inputs
        truths = truths._replace(lengths=jnp.minimum(truths.lengths, truths.durations_s.shape[-1]))
        plain, timed = (scanmatch_matrix(samples[:3], truths[:3], shape, protocol, timed) for timed in (False, True))
        return 2 * plain * timed / jnp.maximum(plain + timed, 1e-9)

    return on_each_device(lambda *inputs: lax.map(of_volume, inputs))(samples, truths, shapes)


def self_critical(config: ReinforceConfig, protocol: Protocol) -> Objective:
    """A sample is scored against every truth of the reader that it imitates: against all, if that is no one.

    Its baseline is the mean reward of the samples that imitate the same reader.
    """

    def loss(model: Model, context: Any, batch: Batch) -> Terms:
        truths = batch.paths
        readers, in_use = (jnp.repeat(each, config.samples, axis=1) for each in (truths.readers, truths.lengths > 0))
        keys = jax.vmap(lambda seed: jax.random.split(jax.random.key(seed), readers.shape[1]))(batch.seeds)
        graph, variables = nnx.split(model)
        frozen = nnx.merge(graph, lax.stop_gradient(variables))
        samples = frozen.sample(lax.stop_gradient(context), keys, readers, 1.0)

        def mean_for_reader(values: Array, their_readers: Array, counted: Array) -> Array:
            weights = (readers[:, :, None] == their_readers[:, None]) & counted[:, None]
            return (weights * values).sum(axis=-1) / jnp.maximum(weights.sum(axis=-1), 1)

        reward = mean_for_reader(
            rewards(samples, truths, batch.inputs["shape"], protocol), truths.readers, truths.lengths > 0
        )
        advantage = reward - mean_for_reader(reward[:, None], readers, in_use)
        log_prob = model.log_prob(context, samples)
        if log_prob is None:
            raise InputError(f"the {model.config.name} model has no log_prob, so config.reinforce cannot be used")
        # Its value is the reward, and its gradient the policy gradient.
        surrogate = reward + advantage * (log_prob - lax.stop_gradient(log_prob))
        terms = {"negative_reward": -surrogate.reshape(*truths.lengths.shape, -1).mean(axis=-1)}
        if config.likelihood_weight and (true_log_prob := model.log_prob(context, truths)) is not None:
            terms["likelihood"] = -config.likelihood_weight * true_log_prob
        return terms

    return Objective(loss, dropout=False)
