"""AiR-D: 20 people answering questions about photographs."""

from typing import Any, ClassVar

import tensorflow_datasets as tfds
from etils.epath import Path

from ctsearcher_jax.config import DataConfig
from ctsearcher_jax.data.cases import SPLITS
from ctsearcher_jax.data.sources import Source
from ctsearcher_jax.io import VolumeFolder, viewings
from tfds_ctscangaze.photographs import DOWNLOAD, PhotographBuilder, sources_of

_FIXATIONS = [f"processed_data/AiR_fixations_{split}.json" for split in SPLITS]
_IMAGES, _SENTENCES = "stimuli", "processed_data/explanation.json"
_CITATION = """@inproceedings{chen2020air,
  title = {{AiR}: Attention with Reasoning Capability},
  author = {Chen, Shi and Jiang, Ming and Yang, Jinhui and Zhao, Qi},
  booktitle = {ECCV},
  year = {2020}
}"""


class AirD(PhotographBuilder):
    VERSION = tfds.core.Version("1.0.0")
    RELEASE_NOTES: ClassVar[dict[str, str]] = {"1.0.0": "One example per question."}
    FOLDER = "AiR"
    MANUAL_DOWNLOAD_INSTRUCTIONS = f"AiR/ needs {_IMAGES}/ with GQA's images, and {', '.join(_FIXATIONS)}. {DOWNLOAD}"
    ABOUT: ClassVar[dict[str, str]] = {
        "description": "Scanpaths of people who answer a question about a photograph, with a sentence per fixation.",
        "homepage": "https://github.com/chenxy99/GazeXplain",
        "citation": _CITATION,
        "license": "That of your download.",
    }

    @classmethod
    def source_stamps(cls, folder: Path, settings: DataConfig) -> list[Any]:
        root = cls._root(folder)
        return cls._stamps([root / each for each in (*_FIXATIONS, _IMAGES)], [root / _SENTENCES])

    def _sources(self, folder: Path) -> list[Source]:
        self.source_stamps(folder, self.settings)
        root = self._root(folder)
        images = VolumeFolder(root / _IMAGES)
        found = (viewing for name in _FIXATIONS for viewing in viewings.read_air(root / name))
        return self._finished(sources_of(found, lambda _: images), [root / _SENTENCES], viewings.air_name)
