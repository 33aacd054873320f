"""The one training step: for any model, on any mesh."""

import dataclasses
import functools
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import optax
from flax import nnx
from jax import lax
from jaxtyping import Array, Float

from ctsearcher_jax.config import StageConfig
from ctsearcher_jax.encoders import Encoder
from ctsearcher_jax.models import Batch, Model, Objective
from ctsearcher_jax.models.layers import Seeds
from ctsearcher_jax.models.sharding import on_each_device
from ctsearcher_jax.resample import resize
from ctsearcher_jax.runtime import TRAINING_OPTIONS
from ctsearcher_jax.training.mesh import Layout

Totals = dict[str, Float[Array, ""]]


class Learner(nnx.Module):
    """All that training changes: the model, and the encoder unless it is frozen."""

    def __init__(self, model: Model, encoder: Encoder | None = None) -> None:
        self.model, self.encoder = model, encoder

    @property
    def input_names(self) -> tuple[str, ...]:
        trains_encoder = self.encoder is not None
        return tuple("voxels" if trains_encoder and name == "features" else name for name in self.model.input_names)

    def encode(self, inputs: dict[str, Any], seeds: Seeds) -> Any:
        if (encoder := self.encoder) is not None:
            each = functools.partial(lax.map, lambda voxels: resize(encoder(voxels), encoder.config.grid))
            inputs = inputs | {"features": on_each_device(each)(inputs["voxels"])}
        return self.model.encode(inputs, seeds)


class TrainState(NamedTuple):
    variables: Any  # The learner's parameters and batch statistics.
    optimisers: tuple[Any, ...]  # One state per objective.


def learning_rate_schedule(config: StageConfig, num_steps: int) -> optax.Schedule:
    """Neither the first step's rate nor the last's is zero."""
    if config.schedule == "constant":
        return optax.constant_schedule(config.learning_rate)
    warmup = max(round(config.warmup_share * num_steps), 1)
    return lambda step: (
        config.learning_rate * jnp.minimum((step + 1) / warmup, (num_steps - step) / (num_steps - warmup + 1))
    )


@dataclasses.dataclass(frozen=True, eq=False)
class Trainer:
    """Batches are (microbatches, examples, ...), and losses are means over a whole batch's scanpaths."""

    graph: Any
    objectives: tuple[Objective, ...]
    optimiser: optax.GradientTransformation
    layout: Layout

    @classmethod
    def of(
        cls, learner: Learner, objectives: tuple[Objective, ...], config: StageConfig, num_steps: int, layout: Layout
    ) -> "Trainer":
        schedule = learning_rate_schedule(config, num_steps)
        if config.optimiser == "rmsprop":
            rule = optax.rmsprop(schedule, config.betas[0], config.epsilon, eps_in_sqrt=False)
        else:
            rule = optax.adamw(schedule, *config.betas, config.epsilon, weight_decay=config.weight_decay)
        clip = optax.clip_by_global_norm(config.max_gradient_norm) if config.max_gradient_norm else optax.identity()
        return cls(nnx.graphdef(learner), objectives, optax.chain(clip, rule), layout)

    def _split(self, variables: Any, objective: Objective) -> tuple[list[Any], Any, Any]:
        """The objective's parameter groups, the parameters that it leaves alone, and the statistics."""
        groups = [nnx.All(nnx.Param, group.members) for group in objective.groups]
        *trained, fixed, statistics = nnx.split_state(variables, *groups, nnx.Param, ...)
        return trained, fixed, statistics

    def fresh_state(self, variables: Any) -> TrainState:
        return TrainState(
            variables, tuple(self.optimiser.init(self._split(variables, each)[0]) for each in self.objectives)
        )

    def initial_state(self, learner: Learner) -> TrainState:
        variables = self.layout.put_state(nnx.state(learner))
        shardings = self.layout.state_shardings(jax.eval_shape(self.fresh_state, variables))
        return jax.jit(self.fresh_state, out_shardings=shardings, donate_argnums=0)(variables)

    def _totals(
        self, objective: Objective, variables: tuple[Any, ...], batch: Batch, training: bool
    ) -> tuple[Totals, Any]:
        """Each term's sum over a microbatch's scanpaths, and the new statistics."""
        whole = lax.with_sharding_constraint(variables, self.layout.replicated)
        learner = nnx.merge(self.graph, *whole, copy=True)
        (learner.train if training else learner.eval)()
        with jax.sharding.use_abstract_mesh(self.layout.mesh.abstract_mesh):
            context = learner.encode(batch.inputs, batch.seeds if training and objective.dropout else None)
            terms = (objective.loss if training else objective.validation_loss or objective.loss)(
                learner.model, context, batch
            )
        totals = {name: jnp.where(batch.paths.lengths > 0, term, 0).sum() for name, term in terms.items()}
        return totals, nnx.state(learner, nnx.Not(nnx.Param))

    def _update(
        self, objective: Objective, variables: Any, optimiser_state: Any, batch: Batch
    ) -> tuple[Any, Any, Totals]:
        trained, fixed, statistics = self._split(variables, objective)
        num_paths = (batch.paths.lengths > 0).sum()

        def loss(trained: list[Any], statistics: Any, microbatch: Batch) -> tuple[Array, tuple[Totals, Any]]:
            totals, statistics = self._totals(objective, (*trained, fixed, statistics), microbatch, training=True)
            return jnp.asarray(sum(totals.values())) / num_paths, (totals, statistics)

        def accumulate(carry: tuple[Any, Any], microbatch: Batch) -> tuple[tuple[Any, Any], Totals]:
            gradients, (totals, statistics) = jax.grad(loss, has_aux=True)(trained, carry[1], microbatch)
            return (jax.tree.map(jnp.add, carry[0], gradients), statistics), totals

        start = jax.tree.map(jnp.zeros_like, trained), statistics
        (gradients, statistics), totals = lax.scan(accumulate, start, batch, unroll=self.layout.microbatches == 1)
        updates: Any
        updates, optimiser_state = self.optimiser.update(gradients, optimiser_state, trained)
        trained = [
            optax.tree.add_scale(parameters, group.learning_rate_scale, update)
            for parameters, group, update in zip(trained, objective.groups, updates, strict=True)
        ]
        means = {name: total.sum() / num_paths for name, total in totals.items()}
        means |= {"loss": jnp.asarray(sum(means.values())), "gradient_norm": optax.tree.norm(gradients)}
        return nnx.merge_state(*trained, fixed, statistics), optimiser_state, means

    def uncompiled_step(self, state: TrainState, batch: Batch, requests: Array) -> tuple[TrainState, Totals]:
        variables, optimisers, scalars = state.variables, [], {}
        for index, (objective, optimiser_state) in enumerate(zip(self.objectives, state.optimisers, strict=True)):
            variables, optimiser_state, means = self._update(objective, variables, optimiser_state, batch)
            optimisers.append(optimiser_state)
            scalars |= {f"{name}_{index + 1}" if index else name: mean for name, mean in means.items()}
        state = TrainState(variables, tuple(optimisers))
        return lax.with_sharding_constraint(state, self.layout.state_shardings(state)), scalars | {
            "request": requests.max()
        }

    @functools.cached_property
    def step(self) -> Any:
        """(state, batch, requests) -> (state, scalars).

        `requests` has a number per example. Its maximum comes back as "request", so that hosts agree on
        when to save or stop without a collective of their own.
        """
        return jax.jit(self.uncompiled_step, donate_argnums=0, compiler_options=TRAINING_OPTIONS)

    @functools.cached_property
    def validate(self) -> Any:
        """(variables, batch) -> (the sum of the first objective's loss over scanpaths, their number)."""

        def validate(variables: Any, batch: Batch) -> tuple[Array, Array]:
            totals = lax.map(
                lambda each: self._totals(self.objectives[0], (variables,), each, training=False)[0], batch
            )
            return jnp.asarray(sum(totals.values())).sum(), (batch.paths.lengths > 0).sum()

        return jax.jit(validate, out_shardings=self.layout.replicated)
