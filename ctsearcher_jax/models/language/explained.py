"""Any scanpath model with GazeXplain's language decoder and semantic alignment (Chen et al. 2024, section 3.2)."""

import dataclasses
import functools
import math
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import optax
from flax import nnx
from jaxtyping import Array, ArrayLike, Bool, Float, Int

from ctsearcher_jax.config import RANDOM_WEIGHTS
from ctsearcher_jax.errors import located
from ctsearcher_jax.models import voxel_maps, weights
from ctsearcher_jax.models.base import (
    Batch,
    Cells,
    Glances,
    Model,
    Objective,
    ParameterGroup,
    Paths,
    Signature,
    Terms,
    on_cells,
)
from ctsearcher_jax.models.language import fovea
from ctsearcher_jax.models.language.decoder import LanguageDecoder
from ctsearcher_jax.models.language.search import beam_search
from ctsearcher_jax.models.language.text_encoder import published_config
from ctsearcher_jax.models.language.tokens import PADDING
from ctsearcher_jax.models.layers import (
    MLP,
    Dense,
    Init,
    Seeds,
    dropout,
    exact_gelu,
    fork,
    normalise,
    sinusoidal_encoding,
)


class Context(NamedTuple):
    gaze: Any
    cells: Cells
    features: Float[Array, "batch cells channels"]  # The encoder's, on the same cells.
    shape: Int[Array, "batch 3"]
    seeds: Seeds


def _normalised_gelu(x: Float[Array, "*rows width"]) -> Float[Array, "*rows width"]:
    """A fovea's samples move together, so plain rectifiers would soon all be off."""
    return exact_gelu(normalise(x))


def _cosines(first: Float[Array, "*rows n width"], second: Float[Array, "*rows n width"]) -> Float[Array, "*rows n n"]:
    first, second = (
        each * jax.lax.rsqrt((each * each).sum(axis=-1, keepdims=True) + 1e-12) for each in (first, second)
    )
    return jnp.einsum("...iw,...jw->...ij", first, second, precision="highest")


def alignment_losses(
    language: Float[Array, "*paths n width"],
    fixated: Float[Array, "*paths n width"],
    visual: Float[Array, "*paths n channels"],
    used: Bool[Array, "*paths n"],
) -> Float[Array, "*paths"]:
    """Equation 1, over the fixations in use."""
    target, pairs = _cosines(visual, visual), used[..., :, None] & used[..., None, :]
    errors = sum((_cosines(*two) - target) ** 2 for two in ((language,) * 2, (fixated,) * 2, (language, fixated)))
    return jnp.where(pairs, errors, 0).sum(axis=(-2, -1)) / jnp.maximum(pairs.sum(axis=(-2, -1)), 1)


class Explained(Model):
    """Draws scanpaths as its `gaze` model does. If that has no cells of its own, the encoder's are used."""

    def __init__(self, gaze: Model, signature: Signature, init: Init) -> None:
        self.gaze, self.config, self.vocabulary = gaze, gaze.config, signature.vocabulary
        language = gaze.config.language
        self.grid, width, task_width = gaze.cell_sizes or (signature.grid, language.width, 0)
        self.own_cells = None if gaze.cell_sizes else Dense(signature.channels, width, init)
        self.fovea = (
            MLP(fovea.FEATURES, width, width, init, _normalised_gelu)
            if language.fovea and not signature.of_images
            else None
        )
        self.cell_cue = Dense(width, language.width, init)
        self.task_cue = Dense(task_width, language.width, init) if task_width not in (0, language.width) else None
        self.cell_code, self.task_code = (
            init.constant(0, width),
            init.constant(0, language.width) if task_width else None,
        )
        self.decoder = LanguageDecoder(self.vocabulary.sentence_words, language, init)
        self.language_projection = Dense(language.width, width, init) if language.alignment else None
        self.fixation_projection = Dense(width, width, init) if language.alignment else None

    @property
    def input_names(self) -> tuple[str, ...]:  # pyright: ignore[reportIncompatibleVariableOverride]
        return tuple(dict.fromkeys([*self.gaze.input_names, "features"]))

    @property
    def samples_at_once(self) -> int:  # pyright: ignore[reportIncompatibleVariableOverride]
        return self.gaze.samples_at_once

    def load_pretrained(self) -> None:
        self.gaze.load_pretrained()
        if (source := self.config.language.weights) != RANDOM_WEIGHTS:
            with located(source):
                published_config(source, self.decoder.heads)
                self.decoder.load(weights.fetch_tensors(source))

    def encode(self, inputs: dict[str, ArrayLike], seeds: Seeds) -> Context:
        (gaze, cells), features = self.gaze.encode_cells(inputs, seeds), on_cells(inputs["features"], self.grid)
        if self.own_cells is not None:
            memory = self.own_cells(normalise(features))
            cells = Cells(memory + sinusoidal_encoding(self.grid, memory.shape[-1]))
        assert cells is not None
        return Context(gaze, cells, jax.lax.stop_gradient(features), jnp.asarray(inputs["shape"]), fork(seeds, 2000))

    def _at(self, tokens: Float[Array, "batch cells width"], context: Context, glances: Glances) -> Array:
        def of_volume(tokens: Array, positions_vox: Array, shape: Array) -> Array:
            x, y, z = jnp.unstack(voxel_maps.bins_of_positions(positions_vox, shape, self.grid), axis=-1)
            return tokens.reshape(*self.grid, -1)[x, y, z]

        return jax.vmap(of_volume)(tokens, glances.positions_vox, context.shape)

    def _cues(
        self, context: Context, glances: Glances
    ) -> tuple[Float[Array, "batch paths steps width"], Float[Array, "sentences cues text_width"]]:
        """The fixated features, and the decoder's memory: a token for them, and one for the task if there is one."""
        fixated = self._at(context.cells.memory, context, glances)
        if self.fovea is not None:
            fixated += self.fovea(fovea.windowed(jnp.asarray(glances.foveae)))
        noisy = dropout(fixated, self.config.language.dropout, fork(context.seeds, 0))
        cues = [self.cell_cue(noisy + self.cell_code.get_value())]
        if (tasks := context.cells.tasks_of(glances.readers)) is not None and self.task_code is not None:
            cues.append(
                (tasks if self.task_cue is None else self.task_cue(tasks))[:, :, None] + self.task_code.get_value()
            )
        return fixated, jnp.stack(jnp.broadcast_arrays(*cues), axis=-2).reshape(-1, len(cues), cues[0].shape[-1])

    def read(
        self, context: Context, glances: Glances
    ) -> tuple[Float[Array, "batch paths steps width"], Float[Array, "batch paths steps tokens text_width"]]:
        """The fixated features, and the decoder's state at each token of the true sentences."""
        ids, (fixated, memory) = jnp.asarray(glances.ids), self._cues(context, glances)
        seeds, count = context.seeds, math.prod(ids.shape[1:3])
        seeds = None if seeds is None else fork((seeds[:, None] + jnp.arange(count, dtype=jnp.uint32)).ravel(), 1)
        hidden, _ = self.decoder(jnp.maximum(ids, 0).reshape(len(memory), -1), self.decoder.remembered(memory), seeds)
        return fixated, hidden.reshape(*ids.shape, -1)

    @staticmethod
    def sentence_features(
        hidden: Float[Array, "*rows tokens width"], ids: Int[Any, "*rows tokens"]
    ) -> Float[Array, "*rows width"]:
        """The mean over a sentence. The state of its first token alone would have seen no word."""
        is_token = (ids != PADDING)[..., None]
        return jnp.where(is_token, hidden, 0).sum(axis=-2) / jnp.maximum(is_token.sum(axis=-2), 1)

    def language_losses(self, context: Context, glances: Glances) -> dict[str, Float[Array, "batch"]]:
        ids, (fixated, hidden) = jnp.asarray(glances.ids), self.read(context, glances)
        logits, targets = self.decoder.head()(hidden[..., :-1, :]), ids[..., 1:]
        smoothing = self.config.language.label_smoothing
        exact = optax.softmax_cross_entropy_with_integer_labels(logits, jnp.maximum(targets, 0))
        per_token = (1 - smoothing) * exact + smoothing * (jax.nn.logsumexp(logits, axis=-1) - logits.mean(axis=-1))
        counted, used = targets != PADDING, ids[..., 0] != PADDING
        losses = {"language": jnp.where(counted, per_token, 0).sum((1, 2, 3)) / jnp.maximum(counted.sum((1, 2, 3)), 1)}
        if self.language_projection is not None and self.fixation_projection is not None:
            per_path = alignment_losses(
                jax.nn.relu(self.language_projection(self.sentence_features(hidden, ids))),
                jax.nn.relu(self.fixation_projection(fixated)),
                self._at(context.features, context, glances),
                used,
            )
            losses["alignment"] = per_path.sum(axis=1) / jnp.maximum(used.any(axis=-1).sum(axis=1), 1)
        return losses

    def extra_terms(self, context: Context, batch: Batch) -> Terms:
        """Each of a volume's scanpaths carries the mean over the sentences that were drawn from it."""
        assert batch.glances is not None
        losses = self.language_losses(context, batch.glances)
        return {name: jnp.broadcast_to(each[:, None], batch.paths.lengths.shape) for name, each in losses.items()}

    def _loss(self, context: Context, batch: Batch, of_gaze: Callable[..., Terms], with_language: bool) -> Terms:
        return of_gaze(self.gaze, context.gaze, batch) | (self.extra_terms(context, batch) if with_language else {})

    def _groups(self, of_gaze: tuple[ParameterGroup, ...], with_language: bool) -> tuple[ParameterGroup, ...]:
        def is_gaze(path: tuple[Any, ...], _: Any) -> bool:
            return "gaze" in path

        groups = tuple(dataclasses.replace(group, members=nnx.All(is_gaze, group.members)) for group in of_gaze)
        return groups + (ParameterGroup(nnx.Not(is_gaze)),) * with_language

    @property
    def parameter_groups(self) -> tuple[ParameterGroup, ...]:  # pyright: ignore[reportIncompatibleVariableOverride]
        return self._groups(self.gaze.parameter_groups, with_language=True)

    def objectives(self, stage: str) -> tuple[Objective, ...]:
        """The language losses join the first."""
        return tuple(
            Objective(
                functools.partial(Explained._loss, of_gaze=each.loss, with_language=index == 0),
                self._groups(each.groups, index == 0),
                each.dropout,
                functools.partial(Explained._loss, of_gaze=each.validation_loss or each.loss, with_language=index == 0),
            )
            for index, each in enumerate(self.gaze.objectives(stage))
        )

    def explain(self, context: Context, glances: Glances) -> Int[Array, "batch paths steps tokens"]:
        words = self.vocabulary
        ids = beam_search(
            self.decoder, self._cues(context, glances)[1], words.start, words.end, self.config.language.beams
        )
        return ids.reshape(*glances.positions_vox.shape[:3], -1)

    def sample(self, context: Context, keys: Any, readers: Any, temperature: Any) -> Paths:
        return self.gaze.sample(context.gaze, keys, readers, temperature)

    def log_prob(self, context: Context, paths: Paths) -> Array | None:
        return self.gaze.log_prob(context.gaze, paths)

    def bin_log_prob(self, context: Context, paths: Paths, bins: tuple[int, int, int]) -> Array | None:
        return self.gaze.bin_log_prob(context.gaze, paths, bins)
