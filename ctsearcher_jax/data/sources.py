"""A dataset's examples before they are built: gaze placed on volumes whose voxels are still on disk."""

import dataclasses
import functools
import math
from collections.abc import Callable, Sequence

import numpy as np

from ctsearcher_jax.config import DataConfig
from ctsearcher_jax.errors import InputError, located, one_problem
from ctsearcher_jax.io import VolumeFolder
from ctsearcher_jax.io.names import recording_of
from ctsearcher_jax.io.records import Record, labellers, records_by_name
from ctsearcher_jax.io.release import Release
from ctsearcher_jax.io.text import read_text
from ctsearcher_jax.scanpath import Scanpath
from ctsearcher_jax.task import Task
from ctsearcher_jax.volume import Geometry, Volume


@dataclasses.dataclass(frozen=True)
class Source:
    """Its scanpaths carry the volume's geometry. `split` is what its file says, until `splits` decides."""

    name: str
    recording: str
    split: str
    scanpaths: Sequence[Scanpath]
    read_volume: Callable[[], Volume]
    report: str = ""
    findings: Sequence[str] = ()
    simulated: bool = False
    labelled_by: str = ""
    task: Task = dataclasses.field(default_factory=Task)

    @property
    def geometry(self) -> Geometry:
        return self.scanpaths[0].grid

    @property
    def num_voxels(self) -> int:
        return math.prod(self.geometry.shape)


def read_ct(volumes: VolumeFolder, name: str, any_intensities: bool) -> Volume:
    volume = volumes.read(name)
    with located(volumes.path(name)):
        if volume.affine is None:
            raise InputError("this is an image, but the dataset holds CT volumes")
        volume.check_intensities(any_intensities)
    return volume


def flipped(positions: np.ndarray, axes: str, geometry: Geometry) -> np.ndarray:
    return np.where([axis in axes for axis in "xyz"], np.subtract(geometry.shape, 1) - positions, positions)


def _placed(scanpath: Scanpath, geometry: Geometry, config: DataConfig) -> Scanpath:
    if len(scanpath) == 0:
        raise InputError(f"scanpath {scanpath.name}, subject {scanpath.subject}, has no fixation. Remove its record.")
    positions = flipped(scanpath.positions_vox - config.index_base, config.flip.lower(), geometry)
    return scanpath.moved(positions, geometry)


def _source(release: Release, name: str, records: Sequence[Record], config: DataConfig) -> Source | None:
    geometry, scanpaths = release.volumes.geometry(name), []
    for record in records:
        with located(release.gaze), one_problem():
            scanpaths.append(_placed(record.scanpath, geometry, config))
    recordings = {record.recording for record in records if record.recording} or {recording_of(name)}
    if len(recordings) > 1:
        raise InputError(f"{release.gaze} gives {name} more than one patient: {', '.join(sorted(recordings))}")
    findings = [finding for record in records for finding in record.findings]
    findings += read_text(release.findings[name]).splitlines() if name in release.findings else []
    source = Source(
        name,
        recordings.pop(),
        "+".join(sorted({record.split.lower() for record in records} - {""})),
        scanpaths,
        functools.partial(read_ct, release.volumes, name, config.any_intensities),
        "\n\n".join(dict.fromkeys(record.report for record in records if record.report)),
        list(dict.fromkeys(filter(None, findings))),
        any(record.simulated for record in records),
        labellers(records),
    )
    return source if scanpaths else None


def release_sources(release: Release, config: DataConfig) -> list[Source]:
    """Checks all that can be checked without reading voxels."""
    if set(config.flip.lower()) - set("xyz"):
        raise InputError(f"flip is {config.flip!r}, but takes letters out of xyz")
    records = records_by_name(release.records)
    sources = []
    for name in sorted(records):
        with one_problem():
            sources.append(_source(release, name, records[name], config))
    return [source for source in sources if source is not None]
