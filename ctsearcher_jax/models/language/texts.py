"""Makes the arrays that a model takes from tasks and sentences, and reads sentences from its answers."""

import dataclasses
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from jaxtyping import Float16

from ctsearcher_jax.models.base import Glances, Paths
from ctsearcher_jax.models.language import fovea
from ctsearcher_jax.models.language.tokens import PADDING, Tokenizers, padded_ids
from ctsearcher_jax.scanpath import Scanpath
from ctsearcher_jax.task import Task
from ctsearcher_jax.volume import Volume

PROMPT_INPUTS = ("prompts", "prompt_of_reader")
Foveae = list[Float16[np.ndarray, "_ samples"]]  # One array for each scanpath.


@dataclasses.dataclass(frozen=True)
class Texts:
    config: Any  # The model's.
    tokenizers: Tokenizers
    readers: tuple[str, ...]
    of_images: bool

    def prompt_inputs(self, task: Task) -> dict[str, np.ndarray]:
        """No one in particular gives the commonest answer. The last prompt is the question alone."""
        if self.tokenizers.task is None:
            return {}
        answers = task.commonest_answers(self.config.answers)
        answers += [""] * (self.config.answers + 1 - len(answers))
        given = (task.answers.get(reader, "") for reader in self.readers)
        return {
            "prompts": padded_ids(self.tokenizers.task, list(map(task.prompt, answers)), self.config.text.max_tokens),
            "prompt_of_reader": np.array(
                [0, *(answers.index(each if each in answers else "") for each in given)], np.int32
            ),
        }

    @property
    def _samples(self) -> int:
        return fovea.SAMPLES * (self.config.language.fovea and not self.of_images)

    def foveae(self, read_volume: Callable[[], Volume], scanpaths: Sequence[Scanpath]) -> Foveae:
        """The volume is read only if the model looks at its voxels."""
        if not (self._samples and scanpaths):
            return [np.zeros((len(each), 0), np.float16) for each in scanpaths]
        volume = read_volume().to_ras()
        return [fovea.foveae(volume, each.ras_positions_vox) for each in scanpaths]

    def drawn(self, scanpaths: Sequence[Scanpath], foveae: Foveae, rng: np.random.Generator) -> Glances:
        """A draw of the fixations that have a sentence, without a batch axis."""
        language = self.config.language
        shape = language.paths, language.fixations
        positions, seen = np.zeros((*shape, 3), np.float32), np.zeros((*shape, self._samples), np.float16)
        readers, ids = np.zeros(shape[0], np.int32), np.full((*shape, language.max_tokens), PADDING, np.int32)
        for slot, index in enumerate(rng.permutation(len(scanpaths))[: language.paths]):
            scanpath = scanpaths[index]
            steps = rng.permutation(np.flatnonzero(list(map(bool, scanpath.sentences))))[: language.fixations]
            used = slot, slice(len(steps))
            positions[used], seen[used] = scanpath.ras_positions_vox[steps], foveae[index][steps]
            ids[used] = self.tokenizers.sentence_ids([scanpath.sentences[step] for step in steps], language.max_tokens)
            readers[slot] = Paths.reader_index(scanpath.subject, self.readers)
        return Glances(positions, seen, readers, ids)
