"""OSIE: 15 people looking freely at each of 700 photographs."""

import functools
from collections.abc import Iterable
from typing import Any, ClassVar

import numpy as np
import tensorflow_datasets as tfds
from etils.epath import Path

from ctsearcher_jax import files
from ctsearcher_jax.config import DataConfig
from ctsearcher_jax.data.cases import SPLITS
from ctsearcher_jax.data.sources import Source
from ctsearcher_jax.errors import InputError, located
from ctsearcher_jax.io import VolumeFolder, viewings
from ctsearcher_jax.io.names import volume_name
from ctsearcher_jax.io.records import labellers, records_by_name
from ctsearcher_jax.io.scanpaths import read_records
from ctsearcher_jax.volume import Geometry
from tfds_ctscangaze.photographs import PhotographBuilder, sources_of

_FIXATIONS, _IMAGES, _SPLIT = "eye/fixations.mat", "stimuli", "split.json"
_PROCESSED, _SENTENCES = "processed/fixations.json", ("processed/explanation.json", "explanation.json")  # GazeXplain's.
_SPLIT_EXAMPLE = '{"test": ["NNNN.jpg", ...]}, with or without lists for "train" and "validation"'
_INSTRUCTIONS = f"""
Use the data/ folder of https://github.com/NUS-VIP/predicting-human-gaze-beyond-pixels, with {_IMAGES}/ and
{_FIXATIONS}, and add a {_SPLIT} like {_SPLIT_EXAMPLE}.
The published 70 test images are in src/preprocess/OSIE of https://github.com/chenxy99/GazeXplain.
"""
_CITATION = """@article{xu2014predicting,
  title = {Predicting human gaze beyond pixels},
  author = {Xu, Juan and Jiang, Ming and Wang, Shuo and Kankanhalli, Mohan S. and Zhao, Qi},
  journal = {Journal of Vision},
  year = {2014}
}"""


def read_split(path: Path, names: Iterable[str]) -> dict[str, str]:
    """Each image's split. If only "test" is listed, the rest is divided 8:1 by GazeXplain's rule."""
    listed = files.read_json(path)
    if not (
        isinstance(listed, dict)
        and "test" in listed
        and all(split in SPLITS and isinstance(each, list) for split, each in listed.items())
    ):
        raise InputError(f"{path} must be like {_SPLIT_EXAMPLE}")
    members = {split: [volume_name(str(name)) for name in each] for split, each in listed.items()}
    if len(members) == 1:
        rest = sorted(set(names) - set(members["test"]))
        np.random.RandomState(0).shuffle(rest)
        members |= {"train": rest[: 8 * len(rest) // 9], "validation": rest[8 * len(rest) // 9 :]}
    if sorted(name for each in members.values() for name in each) != sorted(names) or not all(map(members.get, SPLITS)):
        raise InputError(
            f"{path} must put each image that has fixations in exactly one of {', '.join(SPLITS)}, and leave none empty"
        )
    return {name: split for split, each in members.items() for name in each}


class Osie(PhotographBuilder):
    VERSION = tfds.core.Version("1.0.0")
    RELEASE_NOTES: ClassVar[dict[str, str]] = {"1.0.0": "One example per image."}
    MANUAL_DOWNLOAD_INSTRUCTIONS = _INSTRUCTIONS
    FOLDER = "OSIE"
    SETTINGS = ("scanpaths",)
    ABOUT: ClassVar[dict[str, str]] = {
        "description": "Photographs with the scanpaths of 15 viewers each, as volumes of depth 1.",
        "homepage": "https://github.com/NUS-VIP/predicting-human-gaze-beyond-pixels",
        "citation": _CITATION,
        "license": "MIT",
    }

    @classmethod
    def _files(cls, folder: Path, settings: DataConfig) -> list[Path]:
        """The images, the fixations, and the split unless the fixations hold it."""
        root = cls._root(folder)
        if not settings.scanpaths and (root / _PROCESSED).exists():
            return [root / _IMAGES, root / _PROCESSED]
        return [
            root / _IMAGES,
            Path(settings.scanpaths).expanduser() if settings.scanpaths else root / _FIXATIONS,
            root / _SPLIT,
        ]

    @classmethod
    def source_stamps(cls, folder: Path, settings: DataConfig) -> list[Any]:
        return cls._stamps(cls._files(folder, settings), [cls._root(folder) / each for each in _SENTENCES])

    def _sources(self, folder: Path) -> list[Source]:
        self.source_stamps(folder, self.settings)
        stimuli, fixations, *split = self._files(folder, self.settings)
        images, sentences = VolumeFolder(stimuli), [self._root(folder) / each for each in _SENTENCES]
        if not split:
            sources = sources_of(viewings.read_osie(fixations), lambda _: images, Geometry((800, 600, 1)))
            return self._finished(sources, sentences, viewings.osie_name)
        records = records_by_name(read_records(fixations))
        split_of, sources = read_split(split[0], records), []
        images.require(records)
        for name, group in sorted(records.items()):
            geometry, read = images.geometry(name), functools.partial(images.read, name)
            with located(fixations):
                placed = [record.scanpath.on(geometry) for record in group]
            simulated = any(record.simulated for record in group)
            sources.append(
                Source(name, name, split_of[name], placed, read, simulated=simulated, labelled_by=labellers(group))
            )
        return self._finished(sources, [] if self.settings.scanpaths else sentences, viewings.osie_name)
