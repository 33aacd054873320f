"""Simulated chest CTs and readers, written in the real layouts and built by the real builders."""

import tempfile
from typing import Any, ClassVar

from ctsearcher_jax.data.simulation import simulate_reflacx, simulate_release
from tfds_ctscangaze.ct_scan_gaze import CITATION, CtScanGaze
from tfds_ctscangaze.synthetic import CtScanGazeSynthetic


class CtScanGazeSimulated(CtScanGaze):
    MANUAL_DOWNLOAD_INSTRUCTIONS = None
    SETTINGS = ("num_recordings", "split_seed", "simplify_max_duration_s")
    SIMULATED = True
    EXPLAINED: ClassVar[bool] = False
    ABOUT: ClassVar[dict[str, str]] = {
        "description": "Simulated: chest phantoms with nodules, read by two simulated drillers and two scanners.",
        "citation": CITATION,
        "license": "Apache-2.0",
    }

    def _download_and_prepare(self, dl_manager: Any, download_config: Any = None) -> None:
        with tempfile.TemporaryDirectory() as self._source_dir:
            simulate_release(self._source_dir, self.settings.num_recordings, explained=self.EXPLAINED)
            super()._download_and_prepare(dl_manager, download_config)


class CtScanGazeExplainedSimulated(CtScanGazeSimulated):
    EXPLAINED = True
    ABOUT: ClassVar[dict[str, str]] = CtScanGazeSimulated.ABOUT | {
        "description": "Simulated: readers who also look at each organ, with the structure under each fixation named."
    }


class CtScanGazeSyntheticSimulated(CtScanGazeSynthetic):
    MANUAL_DOWNLOAD_INSTRUCTIONS = None
    SETTINGS = ("num_recordings", "split_seed")
    SIMULATED = True
    ABOUT: ClassVar[dict[str, str]] = CtScanGazeSimulated.ABOUT | {
        "description": "Simulated: gaze on radiographs of phantoms, lifted into those phantoms."
    }

    def _download_and_prepare(self, dl_manager: Any, download_config: Any = None) -> None:
        with tempfile.TemporaryDirectory() as self._source_dir:
            simulate_reflacx(self._source_dir, self.settings.num_recordings, width=64, with_cts=True)
            super()._download_and_prepare(dl_manager, download_config)
