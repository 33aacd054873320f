"""CT-ScanGaze: radiologists' scanpaths through chest and abdomen CTs."""

import dataclasses
from typing import Any, ClassVar

import tensorflow_datasets as tfds
from etils.epath import Path

from ctsearcher_jax.config import DataConfig
from ctsearcher_jax.data import splits
from ctsearcher_jax.data.sources import Source, release_sources
from ctsearcher_jax.io.release import MANIFEST, Release
from ctsearcher_jax.metrics import simplify
from tfds_ctscangaze.base import GazeBuilder

CITATION = """@misc{pham2025ctscangaze,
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
    Request access at https://huggingface.co/datasets/phamtrongthang/CT-ScanGaze. Put {MANIFEST}
    and the CTs, zipped or not, in the manual folder.
    """
    SETTINGS = ("scanpaths", "index_base", "flip", "any_intensities", "split", "split_seed", "simplify_max_duration_s")
    ABOUT: ClassVar[dict[str, str]] = {
        "description": "CT volumes with radiologists' 3D scanpaths (x, y, slice, seconds), reports and findings: "
        "the CT-ScanGaze release, or your own data.",
        "homepage": "https://github.com/UARK-AICV/CTScanGaze",
        "citation": CITATION,
        "license": "CC BY-NC-SA 4.0 for the release. Your own data keeps its own.",
    }

    @classmethod
    def source_stamps(cls, folder: Path, settings: DataConfig) -> list[Any]:
        return Release.find(folder, settings.scanpaths).stamps()

    def _sources(self, folder: Path) -> list[Source]:
        settings = self.settings
        sources = release_sources(Release.find(folder, settings.scanpaths), settings)
        self._refuse_large(sources)
        split = splits.split_as_published if settings.split == "published" else splits.split_by_recording
        sources = split(splits.with_copies_joined(sources), settings.split_seed)
        if self.builder_config is None or self.builder_config.name != "simplified":
            return sources
        return [
            dataclasses.replace(
                source, scanpaths=[simplify(each, settings.simplify_max_duration_s) for each in source.scanpaths]
            )
            for source in sources
        ]
