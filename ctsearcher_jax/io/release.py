"""The layout of the CT-ScanGaze release, zipped or not, which a user's own data may have too."""

import dataclasses
import functools

from ctsearcher_jax.errors import InputError
from ctsearcher_jax.io.locations import Location, entries, is_zip, location, parent_of, stamps
from ctsearcher_jax.io.records import Record
from ctsearcher_jax.io.scanpaths import read_records
from ctsearcher_jax.io.volumes import VolumeFolder, levels_of

MANIFEST, TABLE, VOLUMES, FINDINGS = "mds_report.json", "scanpaths.csv", "cts", "findings"


@dataclasses.dataclass(frozen=True, eq=False)
class Release:
    gaze: Location
    volumes: VolumeFolder

    @classmethod
    def find(cls, folder: Location, scanpaths: str = "") -> "Release":
        volumes = VolumeFolder(folder)
        if scanpaths:
            return cls(location(scanpaths), volumes)
        for level in levels_of(folder):
            if len(found := [each for each in level if each.name.lower() in (MANIFEST, TABLE)]) > 1:
                raise InputError(f"both {found[0]} and {found[1]} hold scanpaths. Name one with --scanpaths.")
            if found:
                # Without zip files beside it, cts/ is the only place to look, and masks/ cannot be taken for it.
                unzipped = parent_of(found[0]) / VOLUMES
                alone = unzipped.is_dir() and not any(map(is_zip, entries(folder)))
                return cls(found[0], VolumeFolder(unzipped) if alone else volumes)
        raise InputError(
            f"{folder} has no {MANIFEST} or {TABLE}. Name your table with --scanpaths (in a config, data.scanpaths)."
        )

    @functools.cached_property
    def records(self) -> list[Record]:
        return read_records(self.gaze)

    @functools.cached_property
    def findings(self) -> dict[str, Location]:
        folder = parent_of(self.gaze) / FINDINGS
        return {each.stem: each for each in entries(folder) if each.suffix.lower() == ".csv"} if folder.is_dir() else {}

    def stamps(self) -> list[tuple[str, int, int]]:
        names = sorted({record.scanpath.name for record in self.records})
        paths = [self.gaze, *self.findings.values(), *map(self.volumes.path, names)]
        return [stamp for path in paths for stamp in stamps(path)]
