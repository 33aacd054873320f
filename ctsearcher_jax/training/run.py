"""A trained model with its encoder: saving it, loading it, and predicting with it."""

import dataclasses
import functools
from collections.abc import Callable, Sequence
from typing import Any

import jax
import numpy as np
import safetensors.numpy
from etils.epath import Path
from flax import nnx
from jaxtyping import Float

from ctsearcher_jax import files
from ctsearcher_jax.card import CARD, WEIGHTS, ModelCard, find_card
from ctsearcher_jax.config import ModelConfig
from ctsearcher_jax.encoders import Encoder, FeatureExtractor, build_encoder
from ctsearcher_jax.errors import InputError, located
from ctsearcher_jax.io import read_volume
from ctsearcher_jax.models import Explained, Init, Model, Paths, build_model, state, weights
from ctsearcher_jax.models.language.texts import Texts
from ctsearcher_jax.models.language.tokens import Tokenizers
from ctsearcher_jax.runtime import WIDE_VECTORS, cache_compiled_programs, compute_dtype
from ctsearcher_jax.scanpath import Scanpath
from ctsearcher_jax.task import FREE_VIEWING, Task
from ctsearcher_jax.training.explainer import explained
from ctsearcher_jax.volume import Geometry, Volume

MAX_SAMPLES = 10_000


class Predictor:
    """A model's compiled functions, for one volume at a time on this host."""

    def __init__(self, model: Model, texts: Texts | None = None) -> None:
        cache_compiled_programs()
        graph, variables = state.for_inference(model)
        self._texts, self._readers = texts, texts.readers if texts else ()
        self._grid = model.grid if isinstance(model, Explained) else ()
        self.config, self._samples_at_once = model.config, model.samples_at_once

        def compiled(method: Any, **options: Any) -> Any:
            def call(variables: Any, *arguments: Any) -> Any:
                return method(nnx.merge(graph, variables), *arguments)

            return functools.partial(jax.jit(call, compiler_options=WIDE_VECTORS, **options), variables)

        def sample(model: Model, context: Any, seed: Any, numbers: Any, readers: Any, temperature: Any) -> Paths:
            keys = jax.vmap(jax.random.fold_in, (None, 0))(jax.random.key(seed), numbers)
            return model.sample(context, keys[None], readers[None], temperature)

        self._encode = compiled(lambda model, inputs: model.encode(inputs, None))
        self._search = compiled(lambda model, *inputs: model.explain(*inputs))
        self._sample, self._bin_log_prob = (compiled(sample), compiled(type(model).bin_log_prob, static_argnums=3))

    def encode(self, inputs: dict[str, np.ndarray], geometry: Geometry) -> Any:
        inputs = inputs | {"shape": np.array(geometry.ras.shape, np.int32)}
        return self._encode({name: array[None] for name, array in inputs.items()})

    def sample(
        self, context: Any, geometry: Geometry, name: str, readers: Sequence[str | None], seed: int, temperature: float
    ) -> list[Scanpath]:
        """One scanpath per entry of `readers`, in the volume's own frame. Sample i follows from the seed and i."""
        indices = np.array([Paths.reader_index(reader, self._readers) for reader in readers], np.int32)
        at_once = min(1 << (len(readers) - 1).bit_length(), self._samples_at_once)
        scanpaths = []
        for first in range(0, len(readers), at_once):
            numbers = np.arange(first, first + at_once)
            paths = self._sample(
                context, np.uint32(seed), numbers, indices.take(numbers, mode="clip"), np.float32(temperature)
            )
            positions, durations, lengths, _ = (np.asarray(array)[0] for array in paths)
            for row, number in enumerate(numbers[numbers < len(readers)]):
                xyz, seconds = (
                    array[row, : lengths[row]].astype(np.float64).round(3) for array in (positions, durations)
                )
                scanpaths.append(Scanpath.from_ras(xyz, seconds, geometry, name, str(number)))
        return scanpaths

    def explain(
        self,
        context: Any,
        read_volume: Callable[[], Volume],
        scanpaths: Sequence[Scanpath],
        readers: Sequence[str | None],
    ) -> list[Scanpath]:
        assert self._texts is not None
        return explained(
            functools.partial(self._search, context), self._texts, self._grid, read_volume, scanpaths, readers
        )

    def bin_log_probs(
        self, context: Any, truths: Sequence[Scanpath], bins: tuple[int, int, int]
    ) -> list[Float[np.ndarray, "_"]] | None:
        """For each fixation of each truth, or None if the model has no density."""
        steps = self.config.max_fixations
        while steps < max(map(len, truths)):
            steps *= 2
        paths = Paths.of(truths, 1 << (len(truths) - 1).bit_length(), steps, self._readers)
        log_probs = self._bin_log_prob(context, jax.tree.map(lambda array: array[None], paths), bins)
        return (
            None
            if log_probs is None
            else [row[: len(truth)] for row, truth in zip(np.asarray(log_probs)[0], truths, strict=False)]
        )


class Run:
    """A trained model, ready to predict."""

    def __init__(self, card: ModelCard, encoder: Encoder, model: Model, tokenizers: Tokenizers | None = None) -> None:
        self.card, self.encoder, self.model = card, encoder, model
        self.texts = Texts(model.config, tokenizers or Tokenizers(), card.readers, encoder.takes_images)
        self._extract = FeatureExtractor(encoder)

    @functools.cached_property
    def predictor(self) -> Predictor:
        return Predictor(self.model, self.texts)

    def _encoded(
        self, volume: Volume | files.PathLike, reader: str | None, any_intensities: bool, question: str, answer: str
    ) -> tuple[Volume, Any]:
        if reader is not None and reader not in self.card.readers:
            raise InputError(
                f"the model knows no reader {reader!r}. It knows: {', '.join(self.card.readers) or 'none'}."
            )
        if (question and self.card.model.task_encoder is None) or (answer and not (question and self.card.readers)):
            raise InputError(f"this {self.card.model.name} model takes no {'answer here' if answer else 'question'}")
        task = Task(question or FREE_VIEWING, dict.fromkeys(self.card.readers, answer))
        inputs, volume = self.texts.prompt_inputs(task), volume if isinstance(volume, Volume) else read_volume(volume)
        with located(volume.name or "the volume"):
            volume.check_intensities(any_intensities)
            inputs |= self._extract.inputs([name for name in self.model.input_names if name not in inputs], volume)
            return volume, self.predictor.encode(inputs, volume.geometry)

    def _sampler(
        self, samples: int, seed: int, temperature: float | None, reader: str | None
    ) -> Callable[[Volume, Any], list[Scanpath]]:
        heat = self.card.temperature if temperature is None else temperature
        if not (1 <= samples <= MAX_SAMPLES and 0 <= seed < 2**32 and 0.01 <= heat <= 10):
            raise InputError(
                f"samples must be from 1 to {MAX_SAMPLES}, the seed from 0 to 2^32 - 1, "
                "and the temperature from 0.01 to 10"
            )
        return lambda volume, context: self.predictor.sample(
            context, volume.geometry, volume.name, [reader] * samples, seed, heat
        )

    def predict(
        self,
        volume: Volume | files.PathLike,
        samples: int = 1,
        seed: int = 0,
        temperature: float | None = None,
        reader: str | None = None,
        any_intensities: bool = False,
        question: str = "",
        answer: str = "",
    ) -> list[Scanpath]:
        """Draws scanpaths on a volume or its file. The temperature defaults to the run's evaluation's."""
        sample = self._sampler(samples, seed, temperature, reader)
        return sample(*self._encoded(volume, reader, any_intensities, question, answer))

    def explain(
        self,
        volume: Volume | files.PathLike,
        scanpaths: Sequence[Scanpath] | None = None,
        samples: int = 1,
        seed: int = 0,
        temperature: float | None = None,
        reader: str | None = None,
        any_intensities: bool = False,
        question: str = "",
        answer: str = "",
    ) -> list[Scanpath]:
        """The scanpaths, or else those of `predict`, with `sentences` that describe the gaze and diagnose nothing."""
        if not self.card.model.language.enabled:
            raise InputError("this model has no language decoder. Train one with --config.model.language.enabled=True.")
        sample = self._sampler(samples, seed, temperature, reader)
        seen, context = self._encoded(volume, reader, any_intensities, question, answer)
        placed = sample(seen, context) if scanpaths is None else [each.on(seen.geometry) for each in scanpaths]
        return self.predictor.explain(context, lambda: seen, placed, [reader] * len(placed))

    def save(self, folder: Path) -> None:
        """The card comes last, and marks the folder as whole."""
        files.write_bytes(
            folder / WEIGHTS, safetensors.numpy.save(state.arrays_of(nnx.Dict(encoder=self.encoder, model=self.model)))
        )
        self.texts.tokenizers.save(folder)
        files.write_json(folder / CARD, dataclasses.asdict(self.card))


def model_for(
    config: ModelConfig, encoder: Encoder, readers: tuple[str, ...], tokenizers: Tokenizers, init: Init
) -> Model:
    return build_model(config, dataclasses.replace(encoder.signature(readers), vocabulary=tokenizers.vocabulary), init)


def load_run(path: files.PathLike) -> Run:
    """Loads the trained model of a workdir, an exported folder, or a hub repository that holds one."""
    folder, card = find_card(path)
    init = Init(None, compute_dtype(card.precision))
    encoder = build_encoder(card.encoder, init)
    tokenizers = Tokenizers.load(folder, card.model)
    model = model_for(card.model, encoder, card.readers, tokenizers, init)
    with located(folder / WEIGHTS):
        state.assign(nnx.Dict(encoder=encoder, model=model), weights.read_tensors(folder / WEIGHTS))
    return Run(card, encoder, model, tokenizers)
