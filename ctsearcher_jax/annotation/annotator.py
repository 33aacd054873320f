"""Gives an image's scanpaths their sentences. Answers are kept on disk, so that a stopped job resumes."""

import dataclasses
from collections.abc import Sequence

import numpy as np
from etils.epath import Path
from PIL import Image

from ctsearcher_jax import files
from ctsearcher_jax.annotation.describer import Describer, cleaned
from ctsearcher_jax.annotation.groups import fixation_groups, picture_of
from ctsearcher_jax.errors import InputError
from ctsearcher_jax.io.images import as_picture
from ctsearcher_jax.scanpath import Scanpath, dealt
from ctsearcher_jax.volume import Volume

_PICTURES_AT_ONCE = 8


@dataclasses.dataclass(frozen=True)
class Annotator:
    describe: Describer
    answers: Path  # A folder.
    max_groups: int | None = None
    window_deg: float | None = None
    circle: bool = True

    def _answers(self, pictures: Sequence[Image.Image]) -> list[str]:
        key = files.digest(self.describe.model, self.describe.prompt, *(each.tobytes() for each in pictures))
        path = self.answers / f"{key}.json"
        if not path.exists():
            files.write_json(path, self.describe(pictures))
        return files.read_json(path)

    def __call__(self, volume: Volume, scanpaths: Sequence[Scanpath]) -> list[Scanpath]:
        if volume.affine is not None:
            raise InputError(f"{volume.name} is a CT, and the model describes photographs. Give --labels and --names.")
        image = as_picture(volume)
        positions = np.concatenate([scanpath.ras_positions_vox for scanpath in scanpaths])
        groups, sentences = fixation_groups(positions, image.width)[: self.max_groups], [""] * len(positions)
        for first in range(0, len(groups), _PICTURES_AT_ONCE):
            chosen = groups[first : first + _PICTURES_AT_ONCE]
            answers = self._answers([picture_of(image, group, self.window_deg, self.circle) for group in chosen])
            for group, sentence in zip(chosen, map(cleaned, answers), strict=True):
                for member in group.members:
                    sentences[member] = sentence
        return dealt(sentences, scanpaths)
