"""What the trainer and the evaluator know of a model. Everything here is in RAS voxels."""

import abc
import dataclasses
from collections.abc import Callable, Sequence
from typing import Any, ClassVar, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from flax import nnx
from jaxtyping import Array, ArrayLike, Bool, Float, Int, Key, UInt32

from ctsearcher_jax.config import ModelConfig
from ctsearcher_jax.models.layers import Seeds
from ctsearcher_jax.resample import resize
from ctsearcher_jax.scanpath import MAX_MEDIAN_DURATION_S, Scanpath

DURATION_RANGE_S = (0.01, MAX_MEDIAN_DURATION_S)  # Of sampled fixations.


class Paths(NamedTuple):
    """Several padded scanpaths for each volume of a batch. Length 0 marks an unused slot."""

    positions_vox: Float[Any, "batch paths steps 3"]
    durations_s: Float[Any, "batch paths steps"]
    lengths: Int[Any, "batch paths"]  # At `steps` or more, the path was cut and never stops.
    readers: Int[Any, "batch paths"]  # From 1, or 0 for none in particular.

    @property
    def is_fixation(self) -> Bool[Array, "batch paths steps"]:
        return jnp.arange(self.durations_s.shape[-1]) < self.lengths[..., None]

    def mean_over_fixations(self, values: Float[Array, "batch paths steps"]) -> Float[Array, "batch paths"]:
        return jnp.where(self.is_fixation, values, 0).sum(axis=-1) / jnp.maximum(self.is_fixation.sum(axis=-1), 1)

    def shares(self, shapes: Int[Array, "batch 3"]) -> Float[Array, "batch paths steps 3"]:
        """Positions from 0 to 1 across each volume."""
        return (self.positions_vox + 0.5) / shapes[:, None, None]

    @classmethod
    def at_shares(cls, shares: Array, durations_s: Array, lengths: Array, readers: Array, shapes: Array) -> "Paths":
        """Keeps positions inside the volume and on whole slices, and durations within their range."""
        positions = jnp.clip(shares * shapes[:, None, None] - 0.5, 0, shapes[:, None, None] - 1)
        positions = positions.at[..., 2].set(jnp.round(positions[..., 2]))
        return cls(positions, jnp.clip(durations_s, *DURATION_RANGE_S), lengths, readers)

    @staticmethod
    def reader_index(reader: str | None, readers: Sequence[str]) -> int:
        return readers.index(reader) + 1 if reader in readers else 0

    @classmethod
    def of(cls, scanpaths: Sequence[Scanpath], slots: int, steps: int, readers: Sequence[str] = ()) -> "Paths":
        """One volume's scanpaths, without a batch axis."""
        paths = cls(
            np.zeros((slots, steps, 3), np.float32),
            np.ones((slots, steps), np.float32),
            np.zeros(slots, np.int32),
            np.zeros(slots, np.int32),
        )
        for slot, scanpath in enumerate(scanpaths):
            paths.positions_vox[slot, : len(scanpath)] = scanpath.ras_positions_vox[:steps]
            paths.durations_s[slot, : len(scanpath)] = scanpath.durations_s[:steps]
            paths.lengths[slot] = len(scanpath)
            paths.readers[slot] = cls.reader_index(scanpath.subject, readers)
        return paths


class Glances(NamedTuple):
    """Fixations to explain: some of a few scanpaths for each volume of a batch."""

    positions_vox: Float[Any, "batch paths steps 3"]
    foveae: Float[Any, "batch paths steps samples"]
    readers: Int[Any, "batch paths"]
    ids: Int[Any, "batch paths steps tokens"] | None = None  # Of the true sentences; all padding in an unused step.


class Cells(NamedTuple):
    """What a model has made of each cell, and of each reader's task."""

    memory: Float[Array, "batch cells width"]
    tasks: Float[Array, "batch readers_and_one task_width"] | None = None

    def tasks_of(self, readers: Int[Any, "batch paths"]) -> Float[Array, "batch paths task_width"] | None:
        return None if self.tasks is None else jnp.take_along_axis(self.tasks, readers[..., None], axis=1)


class Batch(NamedTuple):
    inputs: dict[str, Any]  # The model's `input_names`, and "shape": each volume's size in voxels.
    paths: Paths
    seeds: UInt32[Any, "batch"]
    glances: Glances | None = None  # For a model with a language decoder.


Terms = dict[str, Float[Array, "batch paths"]]


@dataclasses.dataclass(frozen=True)
class ParameterGroup:
    members: Any = nnx.Param  # An NNX filter.
    learning_rate_scale: float = 1.0


@dataclasses.dataclass(frozen=True)
class Objective:
    """A loss with its own optimiser. A stage's objectives take turns within each step.

    `loss(model, context, batch)` returns named terms per scanpath, whose sum is minimised.
    """

    loss: Callable[[Any, Any, Batch], Terms]
    groups: tuple[ParameterGroup, ...] = (ParameterGroup(),)
    dropout: bool = True
    validation_loss: Callable[[Any, Any, Batch], Terms] | None = None  # If not `loss` itself.


@dataclasses.dataclass(frozen=True)
class Vocabulary:
    """What a model's networks need to know of its tokenizers."""

    task_words: int = 3
    sentence_words: int = 3
    start: int = 1
    end: int = 2


@dataclasses.dataclass(frozen=True)
class Signature:
    """What a model is built for, besides its config."""

    grid: tuple[int, int, int]
    channels: int
    readers: tuple[str, ...] = ()
    fine_grid: tuple[int, int, int] | None = None  # Of the input "fine_features", if the encoder has them.
    fine_channels: int = 0
    of_images: bool = False
    vocabulary: Vocabulary = Vocabulary()

    def cells_within(self, most: Sequence[int]) -> tuple[int, ...]:
        return tuple(map(min, self.grid, most))


class Model(nnx.Module):
    """Turns a volume's features into scanpaths. Subclasses take (config, signature, init).

    A parameter that depends on who the readers are has "reader" in its name.
    """

    config_type: ClassVar[type[ModelConfig]]
    input_names: ClassVar[tuple[str, ...]] = ("features",)
    samples_at_once: ClassVar[int] = 128  # The most that cost little more than one.
    parameter_groups: ClassVar[tuple[ParameterGroup, ...]] = (ParameterGroup(),)  # What reinforcement trains.
    config: Any
    # Of `encode_cells`: their grid, their width, and the tasks' width or 0.
    cell_sizes: Any = None

    def load_pretrained(self) -> None:
        """Fetches what a new model takes from elsewhere. A stored model holds that already."""

    @abc.abstractmethod
    def encode(self, inputs: dict[str, ArrayLike], seeds: Seeds) -> Any:
        """The work that all of a volume's scanpaths share. Its result is the others' `context`."""

    def encode_cells(self, inputs: dict[str, ArrayLike], seeds: Seeds) -> tuple[Any, Cells | None]:
        """The context, and the cells that a language decoder reads and trains, if the model offers any."""
        return self.encode(inputs, seeds), None

    def extra_terms(self, context: Any, batch: Batch) -> Terms:
        """Losses that go on beside reinforcement."""
        return {}

    @abc.abstractmethod
    def objectives(self, stage: str) -> tuple[Objective, ...]:
        """What "pretrain" or "train" optimises. The first objective's validation loss picks the best step."""

    @abc.abstractmethod
    def sample(
        self, context: Any, keys: Key[Array, "batch paths"], readers: Int[Array, "batch paths"], temperature: Any
    ) -> Paths:
        """One scanpath per key, which depends on no other key."""

    def log_prob(self, context: Any, paths: Paths) -> Float[Array, "batch paths"] | None:
        """The log density of whole scanpaths, or None for a model without one."""
        return None

    def bin_log_prob(
        self, context: Any, paths: Paths, bins: tuple[int, int, int]
    ) -> Float[Array, "batch paths steps"] | None:
        """log p(the fixation's bin | the true history, not stopping), for paths of any length; or None."""
        return None


def on_cells(features: ArrayLike, grid: Sequence[int]) -> Float[Array, "batch cells channels"]:
    """A batch of feature maps as tokens, pooled to `grid`."""
    features = jnp.asarray(features, jnp.float32)
    return resize(features, (len(features), *grid)).reshape(len(features), -1, features.shape[-1])


def normal_noise(seeds: UInt32[Array, "batch"], shape: Sequence[int]) -> Float[Array, "batch *rest"]:
    return jax.vmap(lambda seed: jax.random.normal(jax.random.key(seed), shape))(seeds)


def log_normal_log_prob(
    durations_s: Float[Array, "..."], mean: Float[Array, "..."], log_std: Float[Array, "..."]
) -> Float[Array, "..."]:
    log_durations = jnp.log(jnp.maximum(durations_s, DURATION_RANGE_S[0]))
    return jax.scipy.stats.norm.logpdf(log_durations, mean, jnp.exp(log_std)) - log_durations
