"""PathGAN (Assens et al. 2018): an LSTM draws a whole path, and another learns to tell it from a reader's."""

import itertools
import math
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from flax import nnx
from jax import lax
from jaxtyping import Array, ArrayLike, Bool, Float, Int, Key

from ctsearcher_jax.config import PathGANConfig
from ctsearcher_jax.models.base import (
    Batch,
    Model,
    Objective,
    ParameterGroup,
    Paths,
    Signature,
    Terms,
    normal_noise,
    on_cells,
)
from ctsearcher_jax.models.layers import Convolution, Dense, Init, Seeds, dropout, fork

_SLOPE = 0.3
# x, y and z as shares of the extent, the duration as a share of its scale, and stop.
Steps = Float[Array, "batch paths steps 5"]
InUse = Bool[Array, "batch paths"]


class _LSTM(nnx.Module):
    def __init__(self, inputs: int, width: int, init: Init, dropout_rate: float = 0.0) -> None:
        self.of_input, self.of_state = Dense(inputs, 4 * width, init), Dense(width, 4 * width, init, bias=False)
        self.width, self.dropout_rate = width, dropout_rate

    def __call__(
        self, x: Array, steps: int, seeds: Seeds = None, extra: Any = 0.0
    ) -> Float[Array, "batch paths steps width"]:
        """`x` may hold one step that stands for all. `extra` is added to the gates. Dropout masks hold over time."""
        zeros = jnp.zeros((*x.shape[:2], self.width))
        kept = dropout(zeros + 1, self.dropout_rate, fork(seeds, 0))
        gates = self.of_input(x * dropout(jnp.ones_like(x[:, :, :1]), self.dropout_rate, fork(seeds, 1))) + extra

        def step(state: tuple[Array, Array], gates: Array) -> tuple[tuple[Array, Array], Array]:
            admit, forget, candidate, emit = jnp.split(gates + self.of_state(state[0] * kept), 4, axis=-1)
            cell = jax.nn.sigmoid(forget + 1) * state[1] + jax.nn.sigmoid(admit) * jnp.tanh(candidate)
            output = jax.nn.sigmoid(emit) * jnp.tanh(cell)
            return (output, cell), output

        in_time = jnp.broadcast_to(jnp.moveaxis(gates, 2, 0), (steps, *gates.shape[:2], 4 * self.width))
        return jnp.moveaxis(lax.scan(step, (zeros, zeros), in_time)[1], 0, 2)


class _Recurrent(nnx.Module):
    """LSTMs, each followed by a batch norm."""

    def __init__(self, widths: tuple[int, ...], init: Init, dropout_rate: float = 0.0) -> None:
        self.layers = nnx.List(_LSTM(*pair, init, dropout_rate) for pair in itertools.pairwise(widths))
        self.norms = nnx.List(map(_batch_norm, widths[1:]))

    def __call__(self, x: Array, steps: int, in_use: InUse, seeds: Seeds = None, extra: Any = 0.0) -> Array:
        for index, (layer, norm) in enumerate(zip(self.layers, self.norms, strict=True)):
            x = norm(layer(x, steps, fork(seeds, index), 0.0 if index else extra), mask=in_use[..., None, None])
        return x


def _batch_norm(width: int) -> nnx.BatchNorm:
    return nnx.BatchNorm(width, momentum=0.9, epsilon=1e-3, rngs=nnx.Rngs(0))


class _Generator(nnx.Module):
    def __init__(self, config: PathGANConfig, signature: Signature, init: Init) -> None:
        self.config, self.grid = config, signature.cells_within((3, 3, 3))
        self.feature_norm = _batch_norm(signature.channels)
        self.summary = Dense(math.prod(self.grid) * signature.channels, config.width, init)
        self.recurrent = _Recurrent((config.width,) * (1 + config.layers), init, config.dropout)
        self.head = Dense(config.width, 5, init.computing_in(jnp.float32), gain=0.3)

    def summarise(self, features: ArrayLike) -> Float[Array, "batch width"]:
        pooled = self.feature_norm(on_cells(features, self.grid))
        return self.summary(pooled.reshape(len(pooled), -1))

    def __call__(self, summary: Array, noise: Float[Array, "batch paths width"], in_use: InUse, seeds: Seeds) -> Steps:
        start = jax.nn.leaky_relu(summary[:, None] + self.config.noise * noise, _SLOPE)[:, :, None]
        return jax.nn.sigmoid(self.head(self.recurrent(start, self.config.max_fixations, in_use, seeds)))


class _Discriminator(nnx.Module):
    def __init__(self, config: PathGANConfig, signature: Signature, init: Init) -> None:
        self.grid, (path_width, width) = signature.cells_within((5, 5, 5)), config.discriminator_widths
        self.of_path = _Recurrent((5, path_width), init)
        self.convolution = Convolution(signature.channels, width, init)
        # The volume is the same at every step, so its part of the next LSTM's gates is computed once.
        inner_cells = math.prod(size - 2 if size > 2 else size for size in self.grid)
        self.of_volume = Dense(inner_cells * width, 4 * width, init, bias=False)
        self.joint = _Recurrent((path_width, *(width,) * config.layers), init)
        self.verdict = _LSTM(width, 1, init)

    def __call__(self, features: ArrayLike, steps: Steps, in_use: InUse) -> Float[Array, "batch paths steps"]:
        """The log odds that each step is a reader's."""
        count, pooled = steps.shape[2], on_cells(features, self.grid)
        maps = jax.vmap(self.convolution)(pooled.reshape(len(pooled), *self.grid, -1))
        inner = maps[(slice(None), *(slice(1, -1) if size > 2 else slice(None) for size in self.grid))]
        gates = self.of_volume(jax.nn.leaky_relu(inner, _SLOPE).reshape(len(inner), 1, 1, -1))
        # What a stopped step holds is not judged.
        judged = jnp.concatenate([steps[..., :4] * (1 - steps[..., 4:]), steps[..., 4:]], axis=-1)
        joint = self.joint(self.of_path(judged, count, in_use), count, in_use, extra=gates)
        return 2 * jnp.arctanh(0.999 * self.verdict(joint, count)[..., 0])  # Its tanh, read as a probability.


class Summarised(NamedTuple):
    summary: Float[Array, "batch width"]
    shape: Int[Array, "batch 3"]
    seeds: Seeds


class PathGAN(Model):
    config_type = PathGANConfig

    def __init__(self, config: PathGANConfig, signature: Signature, init: Init) -> None:
        self.config = config
        self.generator, self.discriminator = (
            _Generator(config, signature, init),
            _Discriminator(config, signature, init),
        )

    def encode(self, inputs: dict[str, ArrayLike], seeds: Seeds) -> Summarised:
        return Summarised(self.generator.summarise(inputs["features"]), jnp.asarray(inputs["shape"]), seeds)

    def objectives(self, stage: str) -> tuple[Objective, ...]:
        generator, discriminator = (
            (ParameterGroup(nnx.PathContains(part)),) for part in ("generator", "discriminator")
        )
        return (
            Objective(PathGAN.generator_loss, generator, validation_loss=PathGAN.distance),
            Objective(PathGAN.discriminator_loss, discriminator),
        )

    def _real_and_drawn(self, context: Summarised, batch: Batch) -> tuple[Steps, Steps]:
        paths = batch.paths
        duration = jnp.minimum(paths.durations_s / self.config.duration_scale_s, 1)
        real = jnp.concatenate([paths.shares(context.shape), jnp.stack([duration, ~paths.is_fixation], -1)], axis=-1)
        noise = normal_noise(batch.seeds, (real.shape[1], self.config.width))
        return real, self.generator(context.summary, noise, paths.lengths > 0, context.seeds)

    def _verdicts(self, batch: Batch, real: Steps, drawn: Steps) -> list[Array]:
        """Both kinds pass the batch norms together, or the statistics alone would tell them apart."""
        steps, in_use = jnp.concatenate([real, drawn], axis=1), jnp.tile(batch.paths.lengths > 0, 2)
        return jnp.split(self.discriminator(batch.inputs["features"], steps, in_use), 2, axis=1)

    @staticmethod
    def _squared_error(real: Steps, drawn: Steps) -> Float[Array, "batch paths"]:
        counted = (real[..., 4:] == 0) | (jnp.arange(5) == 4)
        return jnp.where(counted, (real - drawn) ** 2, 0).sum(axis=-1).mean(axis=-1)

    def distance(self, context: Summarised, batch: Batch) -> Terms:
        """Picks the best step, since the adversarial loss moves with the discriminator."""
        return {"l2": self._squared_error(*self._real_and_drawn(context, batch))}

    def generator_loss(self, context: Summarised, batch: Batch) -> Terms:
        real, drawn = self._real_and_drawn(context, batch)
        return {
            "adversarial": -jax.nn.log_sigmoid(self._verdicts(batch, real, drawn)[1]).mean(axis=-1),
            "l2": self.config.l2_weight * self._squared_error(real, drawn),
        }

    def discriminator_loss(self, context: Summarised, batch: Batch) -> Terms:
        on_real, on_drawn = self._verdicts(batch, *self._real_and_drawn(context, batch))
        return {"discrimination": -(jax.nn.log_sigmoid(on_real) + jax.nn.log_sigmoid(-on_drawn)).mean(axis=-1)}

    def sample(
        self, context: Summarised, keys: Key[Array, "batch paths"], readers: Int[Array, "batch paths"], temperature: Any
    ) -> Paths:
        """Keeps the steps that do not say stop, wherever they are, or else the first."""
        noise = jax.vmap(jax.vmap(lambda key: jax.random.normal(key, (self.config.width,))))(keys)
        steps = self.generator(context.summary, temperature * noise, jnp.ones(keys.shape, bool), None)
        stopped = steps[..., 4] >= 0.5
        kept = jnp.take_along_axis(steps, jnp.argsort(stopped, stable=True)[..., None], axis=2)
        durations_s, lengths = kept[..., 3] * self.config.duration_scale_s, jnp.maximum((~stopped).sum(axis=-1), 1)
        return Paths.at_shares(kept[..., :3], durations_s, lengths, readers, context.shape)
