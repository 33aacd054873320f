"""COCO-Search18: 10 people searching photographs for one of 18 kinds of object, which is present or absent."""

import functools
from typing import Any, ClassVar

import tensorflow_datasets as tfds
from etils.epath import Path

from ctsearcher_jax.config import DataConfig
from ctsearcher_jax.data.sources import Source
from ctsearcher_jax.io import VolumeFolder, viewings
from tfds_ctscangaze.photographs import DOWNLOAD, PhotographBuilder, sources_of

_PARTS = {"present": ("TP", ("train", "validation", "test")), "absent": ("TA", ("trainval", "test"))}
_CITATION = """@inproceedings{yang2020predicting,
  title = {Predicting Goal-Directed Human Attention Using Inverse Reinforcement Learning},
  author = {Yang, Zhibo and Huang, Lihan and Chen, Yupei and others},
  booktitle = {CVPR},
  year = {2020}
}"""


class CocoSearch18(PhotographBuilder):
    VERSION = tfds.core.Version("1.0.0")
    RELEASE_NOTES: ClassVar[dict[str, str]] = {"1.0.0": "One example per image and target."}
    BUILDER_CONFIGS: ClassVar[list[tfds.core.BuilderConfig]] = [
        tfds.core.BuilderConfig(name=name, description=f"The target is {name}.") for name in _PARTS
    ]
    FOLDER = "COCO"
    SETTINGS = ("split", "present_frame", "absent_frame")
    MANUAL_DOWNLOAD_INSTRUCTIONS = (
        f"COCO/TP and COCO/TA each need images/<category>/ from COCO-Search18, and fixations/. {DOWNLOAD}"
    )
    ABOUT: ClassVar[dict[str, str]] = {
        "description": "Scanpaths of people who search a photograph for an object, with a sentence per fixation.",
        "homepage": "https://github.com/chenxy99/GazeXplain",
        "citation": _CITATION,
        "license": "That of your download.",
    }

    @classmethod
    def _files(cls, folder: Path, variant: str) -> tuple[list[Path], Path, Path]:
        """The fixations, the images and the sentences."""
        part, names = _PARTS[variant]
        root = cls._root(folder) / part
        fixations = [root / "fixations" / f"coco_search18_fixations_{part}_{name}.json" for name in names]
        return fixations, root / "images", root / "processed" / "explanation.json"

    @classmethod
    def source_stamps(cls, folder: Path, settings: DataConfig) -> list[Any]:
        fixations, images, sentences = cls._files(folder, settings.dataset.partition("/")[2])
        return cls._stamps([*fixations, images], [sentences])

    def _sources(self, folder: Path) -> list[Source]:
        assert self.builder_config is not None
        present = self.builder_config.name == "present"
        fixations, images, sentences = self._files(folder, self.builder_config.name)
        self._stamps([*fixations, images])
        frame = self.settings.present_frame if present else self.settings.absent_frame
        found = (viewing for path in fixations for viewing in viewings.read_coco(path, present, frame))
        categories = {each.name.lower(): each for each in images.iterdir()}
        folder_of = functools.cache(lambda target: VolumeFolder(categories.get(target, images)))
        sources = sources_of(found, lambda viewing: folder_of(viewing.task.target))
        return self._finished(sources, [sentences], viewings.coco_name)
