"""A dataset's index: everything but the voxels, which are read on demand."""

import dataclasses
from collections.abc import Callable

from ctsearcher_jax import files
from ctsearcher_jax.scanpath import Scanpath
from ctsearcher_jax.volume import Geometry, Volume

SPLITS = ("train", "validation", "test")


@dataclasses.dataclass(frozen=True, eq=False)
class Case:
    """A volume and its scanpaths."""

    name: str
    recording: str
    geometry: Geometry
    scanpaths: tuple[Scanpath, ...]
    volume_digest: str
    read_volume: Callable[[], Volume]


@dataclasses.dataclass(frozen=True, eq=False)
class Dataset:
    name: str
    simulated: bool
    train: tuple[Case, ...]
    validation: tuple[Case, ...]
    test: tuple[Case, ...]

    @property
    def cases(self) -> tuple[Case, ...]:
        return self.train + self.validation + self.test

    def digest(self) -> str:
        """Changes with any voxel, fixation or split, but not with where the files lie."""
        parts: list[object] = [[len(getattr(self, split)) for split in SPLITS]]
        for case in self.cases:
            parts += [case.name, case.volume_digest]
            parts += [part for each in case.scanpaths for part in (each.subject, each.fixations.tobytes())]
        return files.digest(*parts)
