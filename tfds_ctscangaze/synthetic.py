"""CT-ScanGaze's pretraining set: real gaze on chest X-rays, lifted into CTs made from those X-rays."""

from typing import Any, ClassVar

import tensorflow_datasets as tfds
from etils.epath import Path

from ctsearcher_jax.config import DataConfig
from ctsearcher_jax.data.lifting import lifted_sources
from ctsearcher_jax.data.sources import Source
from ctsearcher_jax.data.splits import split_by_recording
from ctsearcher_jax.errors import InputError
from ctsearcher_jax.io import VolumeFolder
from ctsearcher_jax.io.locations import stamps
from ctsearcher_jax.io.release import VOLUMES
from ctsearcher_jax.io.xray_gaze import gaze_files, read_xray_gaze
from tfds_ctscangaze.base import GazeBuilder
from tfds_ctscangaze.ct_scan_gaze import CITATION

_CITATIONS = """
@article{bigolin2022reflacx,
  title = {{REFLACX}, a dataset of reports and eye-tracking data for localization of abnormalities
    in chest x-rays},
  author = {Bigolin Lanfredi, Ricardo and Zhang, Mingyuan and others},
  journal = {Scientific Data},
  year = {2022}
}
@article{karargyris2021creation,
  title = {Creation and validation of a chest X-ray dataset with eye-tracking and report dictation
    for {AI} development},
  author = {Karargyris, Alexandros and Kashyap, Satyananda and others},
  journal = {Scientific Data},
  year = {2021}
}"""


def _volumes(folder: Path, settings: DataConfig) -> VolumeFolder:
    if not (settings.volumes or (folder / VOLUMES).is_dir()):
        raise InputError(
            f"{folder} has no {VOLUMES}/ with a CT for each X-ray. Make them with `ctsearcher xray-to-ct`, "
            "or name their folder with --volumes (in a config, pretrain.data.volumes)."
        )
    return VolumeFolder(settings.volumes or folder / VOLUMES)


class CtScanGazeSynthetic(GazeBuilder):
    VERSION = tfds.core.Version("1.0.0")
    RELEASE_NOTES: ClassVar[dict[str, str]] = {"1.0.0": "One example per X-ray, split 90:5:5 by patient."}
    MANUAL_DOWNLOAD_INSTRUCTIONS = f"""
    Get REFLACX, EGD or both from PhysioNet, which needs credentials, and put them in the manual folder.
    Add {VOLUMES}/<dicom_id>.nii.gz for each X-ray, from `ctsearcher xray-to-ct` or any other X-ray-to-CT method.
    """
    SETTINGS = ("volumes", "any_intensities", "split_seed")
    ABOUT: ClassVar[dict[str, str]] = {
        "description": "Synthetic, for pretraining only: gaze on chest X-rays, lifted into CTs made from them.",
        "homepage": "https://github.com/UARK-AICV/CTScanGaze",
        "citation": CITATION + _CITATIONS,
        "license": "That of REFLACX, EGD and MIMIC-CXR on PhysioNet, which are for credentialed users only.",
    }

    @classmethod
    def source_stamps(cls, folder: Path, settings: DataConfig) -> list[Any]:
        return [stamps(path) for path in (*gaze_files(folder), _volumes(folder, settings).folder)]

    def _sources(self, folder: Path) -> list[Source]:
        sources = lifted_sources(read_xray_gaze(folder), _volumes(folder, self.settings), self.settings.any_intensities)
        return split_by_recording(sources, self.settings.split_seed, (0.05, 0.05))
