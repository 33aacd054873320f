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
from ctsearcher_jax.errors import InputError, abridged, located
from ctsearcher_jax.io import VolumeFolder, read_scanpaths
from ctsearcher_jax.io.locations import stamps
from ctsearcher_jax.io.names import volume_name
from ctsearcher_jax.scanpath import by_name
from tfds_ctscangaze.base import GazeBuilder

_FIXATIONS, _IMAGES, _SPLIT = "eye/fixations.mat", "stimuli", "split.json"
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
            f"{path} must put each image of {_FIXATIONS} in exactly one of {', '.join(SPLITS)}, and leave none empty"
        )
    return {name: split for split, each in members.items() for name in each}


class Osie(GazeBuilder):
    VERSION = tfds.core.Version("1.0.0")
    RELEASE_NOTES: ClassVar[dict[str, str]] = {"1.0.0": "One example per image."}
    MANUAL_DOWNLOAD_INSTRUCTIONS = _INSTRUCTIONS
    VOXEL_TYPE = np.uint8
    CHANNELS = 3
    ABOUT: ClassVar[dict[str, str]] = {
        "description": "Photographs with the scanpaths of 15 viewers each, as volumes of depth 1.",
        "homepage": "https://github.com/NUS-VIP/predicting-human-gaze-beyond-pixels",
        "citation": _CITATION,
        "license": "MIT",
    }

    @classmethod
    def source_stamps(cls, folder: Path, settings: DataConfig) -> list[Any]:
        for needed in (_FIXATIONS, _SPLIT, _IMAGES):
            if not (folder / needed).exists():
                raise InputError(f"{folder / needed} does not exist. {' '.join(_INSTRUCTIONS.split())}")
        return [stamps(folder / each) for each in (_FIXATIONS, _SPLIT, _IMAGES)]

    def _sources(self, folder: Path) -> list[Source]:
        self.source_stamps(folder, self.settings)
        fixations, images = folder / _FIXATIONS, VolumeFolder(folder / _IMAGES)
        viewings = by_name(read_scanpaths(fixations))
        split_of = read_split(folder / _SPLIT, viewings)
        if missing := [name for name in viewings if name not in images]:
            raise InputError(f"{folder / _IMAGES} has no image for {abridged(missing)}")
        sources = []
        for name, scanpaths in sorted(viewings.items()):
            geometry = images.geometry(name)
            with located(fixations):
                placed = [scanpath.on(geometry) for scanpath in scanpaths]
            sources.append(Source(name, name, split_of[name], placed, functools.partial(images.read, name)))
        return sources
