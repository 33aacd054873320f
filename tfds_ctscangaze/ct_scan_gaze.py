"""CT-ScanGaze: radiologists' scanpaths through chest and abdomen CTs."""

import dataclasses
import functools
from typing import ClassVar

import numpy as np
import tensorflow_datasets as tfds
from etils.epath import Path

from ctsearcher_jax.data.splits import split_recordings
from ctsearcher_jax.errors import InputError, abridged, located
from ctsearcher_jax.io import read_geometry, read_volume, release
from ctsearcher_jax.io.names import recording_of, volume_files
from ctsearcher_jax.io.text import read_text
from ctsearcher_jax.metrics import simplify
from ctsearcher_jax.scanpath import Scanpath
from ctsearcher_jax.volume import Geometry, Volume
from tfds_ctscangaze.base import GazeBuilder, Source

_CITATION = """@misc{pham2025ctscangaze,
  title = {{CT-ScanGaze}: A Dataset and Baselines for {3D} Volumetric Scanpath Modeling},
  author = {Pham, Trong Thang and Awasthi, Akash and Khan, Saba and others},
  year = {2025}
}"""


class CtScanGaze(GazeBuilder):
    VERSION = tfds.core.Version("1.0.0")
    RELEASE_NOTES: ClassVar[dict[str, str]] = {"1.0.0": "One example per volume, split 70:10:20 by recording."}
    BUILDER_CONFIGS: ClassVar[list[tfds.core.BuilderConfig]] = [
        tfds.core.BuilderConfig(name="simplified", description="After MultiMatch's simplification in 3D."),
        tfds.core.BuilderConfig(name="original", description="Every fixation of the manifest."),
    ]
    MANUAL_DOWNLOAD_INSTRUCTIONS = f"""
    Request access at https://huggingface.co/datasets/phamtrongthang/CT-ScanGaze. Put {release.MANIFEST}
    in the manual folder, and unzip the CTs so that each is {release.VOLUMES}/<name>.nii.gz there.
    """
    SETTINGS = ("index_base", "flip", "any_intensities", "split_seed", "simplify_max_duration_s")
    ABOUT: ClassVar[dict[str, str]] = {
        "description": "CT volumes with radiologists' 3D scanpaths (x, y, slice, seconds), reports and findings.",
        "homepage": "https://github.com/UARK-AICV/CTScanGaze",
        "citation": _CITATION,
        "license": "CC BY-NC-SA 4.0",
    }

    @classmethod
    def source_files(cls, folder: Path) -> list[Path]:
        if not (folder / release.MANIFEST).exists():
            problem = f"has no {release.MANIFEST}" if folder.exists() else "does not exist"
            raise InputError(
                f"the folder {folder} {problem}. It must hold {release.MANIFEST} and {release.VOLUMES}/<name>.nii.gz."
            )
        findings = sorted((folder / release.FINDINGS).glob("*.csv"))
        return [folder / release.MANIFEST, *volume_files(folder / release.VOLUMES).values(), *findings]

    def _placed(self, scanpath: Scanpath, geometry: Geometry) -> Scanpath:
        if len(scanpath) == 0:
            raise InputError(
                f"scanpath {scanpath.name}, subject {scanpath.subject}, has no fixation. Remove its record."
            )
        positions = scanpath.positions_vox - self.settings.index_base
        positions = np.where(
            [axis in self.settings.flip for axis in "xyz"], np.subtract(geometry.shape, 1) - positions, positions
        )
        placed = dataclasses.replace(
            scanpath, fixations=np.column_stack([positions, scanpath.durations_s]), geometry=geometry
        )
        if self.builder_config is not None and self.builder_config.name == "simplified":
            return simplify(placed, self.settings.simplify_max_duration_s)
        return placed

    def _read_volume(self, path: Path) -> Volume:
        volume = read_volume(path)
        with located(path):
            volume.check_intensities(self.settings.any_intensities)
        return volume

    def _sources(self, folder: Path) -> list[Source]:
        if set(self.settings.flip) - set("xyz"):
            raise InputError(f"flip is {self.settings.flip!r}, but takes letters out of xyz")
        manifest, paths = self.source_files(folder)[0], volume_files(folder / release.VOLUMES)
        records: dict[str, list[release.Record]] = {}
        with located(manifest):
            for record in release.read_manifest(manifest):
                records.setdefault(record.scanpath.name, []).append(record)
            if missing := [name for name in records if name not in paths]:
                raise InputError(
                    f"{folder / release.VOLUMES} has no volume for {abridged(missing)}. Are all CTs unzipped there?"
                )
            split_of = split_recordings(map(recording_of, records), self.settings.split_seed)
        sources = []
        for name, readings in sorted(records.items()):
            geometry, findings_file = read_geometry(paths[name]), folder / release.FINDINGS / f"{name}.csv"
            with located(manifest):
                scanpaths = [self._placed(reading.scanpath, geometry) for reading in readings]
            findings = [finding for reading in readings for finding in reading.findings]
            findings += read_text(findings_file).splitlines() if findings_file.exists() else []
            report = "\n\n".join(dict.fromkeys(reading.report for reading in readings if reading.report))
            read = functools.partial(self._read_volume, paths[name])
            recording = recording_of(name)
            sources.append(
                Source(
                    name,
                    recording,
                    split_of[recording],
                    scanpaths,
                    read,
                    report,
                    list(dict.fromkeys(filter(None, findings))),
                )
            )
        return sources
