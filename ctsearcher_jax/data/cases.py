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
    report: str = ""
    findings: tuple[str, ...] = ()

    def mirrored(self) -> "Case":
        """With left and right exchanged, in the voxels and the gaze alike."""
        geometry = self.geometry

        def read_volume() -> Volume:
            return Volume.on(geometry, geometry.array_from_ras(self.read_volume().to_ras().voxels[::-1]), self.name)

        def mirror(scanpath: Scanpath) -> Scanpath:
            positions = scanpath.ras_positions_vox * (-1, 1, 1) + (geometry.ras.shape[0] - 1, 0, 0)
            return Scanpath.from_ras(positions, scanpath.durations_s, geometry, self.name, scanpath.subject)

        scanpaths, digest = tuple(map(mirror, self.scanpaths)), files.digest(self.volume_digest, "mirrored")
        return Case(self.name, self.recording, geometry, scanpaths, digest, read_volume)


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

    def with_mirror_images(self) -> "Dataset":
        return dataclasses.replace(self, train=self.train + tuple(case.mirrored() for case in self.train))

    def digest(self) -> str:
        """Changes with any voxel, fixation or split, but not with where the files lie."""
        parts: list[object] = [[len(getattr(self, split)) for split in SPLITS]]
        for case in self.cases:
            parts += [case.name, case.volume_digest]
            parts += [part for each in case.scanpaths for part in (each.subject, each.fixations.tobytes())]
        return files.digest(*parts)
