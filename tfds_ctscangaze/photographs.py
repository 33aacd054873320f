"""What the builders of photographs share: finding their files, explanations, and splits that share no image."""

import dataclasses
import functools
import logging
from collections.abc import Callable, Iterable, Sequence
from typing import Any, ClassVar

import numpy as np
from etils.epath import Path
from PIL import Image

from ctsearcher_jax.config import DataConfig
from ctsearcher_jax.data import splits
from ctsearcher_jax.data.sources import Source
from ctsearcher_jax.errors import InputError, located
from ctsearcher_jax.io import VolumeFolder, explanations
from ctsearcher_jax.io.images import as_picture, as_voxels
from ctsearcher_jax.io.locations import stamps
from ctsearcher_jax.io.viewings import Fields, Viewing
from ctsearcher_jax.scanpath import Scanpath
from ctsearcher_jax.task import Task
from ctsearcher_jax.volume import Geometry, Volume
from tfds_ctscangaze.base import GazeBuilder

# Twice GazeXplain's canvas of 512x384, since its encoder reads that size.
CANVAS = Geometry((1024, 768, 1))
DOWNLOAD = "The fixations and explanations are in the Hugging Face dataset chenxy99/GazeXplain."


def _on_canvas(images: VolumeFolder, image: str, name: str, geometry: Geometry) -> Volume:
    stretched = as_picture(images.read(image)).resize(list(geometry.shape[:2]), Image.Resampling.BICUBIC)
    return Volume.on(geometry, as_voxels(np.asarray(stretched), stretch=False), name)


def sources_of(
    viewings: Iterable[Viewing], images_of: Callable[[Viewing], VolumeFolder], geometry: Geometry = CANVAS
) -> list[Source]:
    """Pixels become 0-based, so that the gazexplain protocol gets the published positions back."""
    named: dict[str, list[Viewing]] = {}
    wanted: dict[VolumeFolder, list[str]] = {}
    for viewing in viewings:
        named.setdefault(viewing.scanpath.name, []).append(viewing)
        wanted.setdefault(images_of(viewing), []).append(viewing.image)
    for images, names in wanted.items():
        images.require(names)
    size, sources, outside = np.array(geometry.shape[:2]), [], 0
    for name, group in sorted(named.items()):
        first, scanpaths = group[0], []
        if len({(each.image, each.split, each.task.question) for each in group}) > 1:
            raise InputError(f"the records of {name} differ in their image, split or question")
        for each in group:
            pixels = each.scanpath.positions_vox[:, :2] * size / each.frame
            outside += int(((pixels < 0) | (pixels > size)).any(axis=1).sum())
            scanpaths.append(each.scanpath.moved(np.pad(pixels.clip(0, size) - 1, ((0, 0), (0, 1))), geometry))
        box = (np.reshape(first.task.target_box_px, (-1, 2)) * size / first.frame - 1).ravel().tolist()
        answers = {subject: answer for each in group for subject, answer in each.task.answers.items()}
        task = Task(first.task.question, answers, first.task.target, tuple(box))
        read = functools.partial(_on_canvas, images_of(first), first.image, name, geometry)
        sources.append(Source(name, first.image, first.split, scanpaths, read, task=task))
    if outside:
        logging.getLogger("ctsearcher_jax").info("%d fixations beside their image were moved to its edge.", outside)
    return sources


class PhotographBuilder(GazeBuilder, skip_registration=True):
    """Its folder may be the dataset's own, or the one above that holds all of GazeXplain's."""

    SETTINGS: ClassVar[tuple[str, ...]] = ("split",)
    VOXEL_TYPE = np.uint8
    CHANNELS = 3
    FOLDER: ClassVar[str]

    @classmethod
    def _root(cls, folder: Path) -> Path:
        return folder / cls.FOLDER if (folder / cls.FOLDER).exists() else folder

    @classmethod
    def _stamps(cls, needed: Sequence[Path], optional: Sequence[Path] = ()) -> list[Any]:
        for path in needed:
            if not path.exists():
                raise InputError(f"{path} does not exist. {' '.join(str(cls.MANUAL_DOWNLOAD_INSTRUCTIONS).split())}")
        return [stamps(path) for path in (*needed, *optional) if path.exists()]

    def _finished(
        self, sources: Sequence[Source], sentences: Sequence[Path], name_of: Callable[[Fields], str]
    ) -> list[Source]:
        """Takes sentences from the first of those files that exists."""
        sources = splits.split_as_published(sources, DataConfig.split_seed)
        if path := next((each for each in sentences if each.exists()), None):
            scanpaths: Iterable[Scanpath] = iter(
                explanations.explained([each for source in sources for each in source.scanpaths], path, name_of)
            )
            sources = [
                dataclasses.replace(
                    source, scanpaths=[next(scanpaths) for _ in source.scanpaths], labelled_by=explanations.LABELLED_BY
                )
                for source in sources
            ]
        if self.settings.split == "published":
            return sources
        with located(self.name):
            return splits.without_held_out_recordings(sources)
