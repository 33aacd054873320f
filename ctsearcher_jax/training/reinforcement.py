"""Self-critical sequence training (Rennie et al. 2017), for any model with `log_prob`."""

from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
from flax import nnx
from jax import lax
from jaxtyping import Array, Float, Int

from ctsearcher_jax.config import ReinforceConfig
from ctsearcher_jax.errors import InputError
from ctsearcher_jax.metrics import Protocol
from ctsearcher_jax.metrics.reward import scanmatch_matrix
from ctsearcher_jax.models import Batch, Model, Objective, ParameterGroup, Paths
from ctsearcher_jax.models.base import Terms
from ctsearcher_jax.models.sharding import on_each_device


def similarities(
    first: Paths, second: Paths, shapes: Array, protocol: Protocol
) -> Float[Array, "batch 2 first second"]:
    """ScanMatch without and with duration."""

    def of_volume(inputs: tuple[Paths, Paths, Array]) -> Array:
        first, second = ((*each[:2], jnp.minimum(each.lengths, each.durations_s.shape[-1])) for each in inputs[:2])
        return jnp.stack([scanmatch_matrix(first, second, inputs[2], protocol, timed) for timed in (False, True)])

    return on_each_device(lambda *inputs: lax.map(of_volume, inputs))(first, second, shapes)


def _mean(values: Array, chosen: Array, axes: int | tuple[int, ...] = -1) -> Array:
    return (chosen * values).sum(axes) / jnp.maximum(chosen.sum(axes), 1)


def _harmonic(both: Float[Array, "batch 2 *rest"]) -> Float[Array, "batch *rest"]:
    return 2 * both.prod(axis=1) / jnp.maximum(both.sum(axis=1), 1e-9)


def divergence(
    sampled: Float[Array, "batch 2 samples paths"],
    between_readers: Float[Array, "batch 2 paths paths"],
    sample_groups: Int[Array, "batch samples"],
    groups: Int[Array, "batch paths"],
) -> Float[Array, "batch samples"]:
    """How far a sample's preference for its own group is from that of the group's readers (Chen et al. 2021).

    Groups are 1 and 2, and 0 for an unused slot. It is zero unless each group has two scanpaths.
    """
    own = (sample_groups[:, :, None] == groups[:, None])[:, None]
    other = (3 - sample_groups[:, :, None] == groups[:, None])[:, None]
    within = own[..., None] & own[..., None, :] & ~jnp.eye(groups.shape[1], dtype=bool)
    across = own[..., None] & other[..., None, :]
    of_sample = _harmonic(_mean(sampled, own)) - _harmonic(_mean(sampled, other))
    inside, outside = (_harmonic(_mean(between_readers[:, :, None], pairs, (-2, -1))) for pairs in (within, across))
    is_defined = jnp.minimum(own.sum(axis=-1), other.sum(axis=-1))[:, 0] >= 2
    return jnp.where(is_defined, jnp.abs(of_sample - (inside - outside)), 0)


def self_critical(
    config: ReinforceConfig,
    protocol: Protocol,
    reader_names: Sequence[str] = (),
    groups: tuple[ParameterGroup, ...] = Model.parameter_groups,
) -> Objective:
    """A sample is scored against every truth of the reader that it imitates: against all, if that is no one.

    Its baseline is the mean reward of the samples that imitate the same reader.
    With `first_group`, a reader's group takes the reader's place in both.
    """

    def kind_of(readers: Array) -> Array:
        kinds = [0, *(1 if name in config.first_group else 2 for name in reader_names)]
        return jnp.array(kinds)[readers] if config.first_group else readers

    def loss(model: Model, context: Any, batch: Batch) -> Terms:
        truths, shapes = batch.paths, batch.inputs["shape"]
        readers, in_use = (jnp.repeat(each, config.samples, axis=1) for each in (truths.readers, truths.lengths > 0))
        keys = jax.vmap(lambda seed: jax.random.split(jax.random.key(seed), readers.shape[1]))(batch.seeds)
        graph, variables = nnx.split(model)
        frozen = nnx.merge(graph, lax.stop_gradient(variables))
        samples = frozen.sample(lax.stop_gradient(context), keys, readers, 1.0)

        kinds, true_kinds = kind_of(readers), kind_of(truths.readers)
        sampled = similarities(samples, truths, shapes, protocol)
        reward = _mean(_harmonic(sampled), (kinds[:, :, None] == true_kinds[:, None]) & (truths.lengths > 0)[:, None])
        if config.first_group:
            between_readers = similarities(truths, truths, shapes, protocol)
            reward -= config.divergence_weight * divergence(sampled, between_readers, kinds, true_kinds)
        advantage = reward - _mean(reward[:, None], (kinds[:, :, None] == kinds[:, None]) & in_use[:, None])
        log_prob = model.log_prob(context, samples)
        if log_prob is None:
            raise InputError(f"the {model.config.name} model has no log_prob, so config.reinforce cannot be used")
        # Its value is the reward, and its gradient the policy gradient.
        surrogate = reward + advantage * (log_prob - lax.stop_gradient(log_prob))
        terms = {"negative_reward": -surrogate.reshape(*truths.lengths.shape, -1).mean(axis=-1)}
        if config.likelihood_weight and (true_log_prob := model.log_prob(context, truths)) is not None:
            terms["likelihood"] = -config.likelihood_weight * true_log_prob
        return terms | model.extra_terms(context, batch)

    return Objective(loss, groups, dropout=False)
