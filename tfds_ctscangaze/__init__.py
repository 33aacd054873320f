"""Importing this package registers its datasets with `tfds.load` and `tfds.data_source`."""

from tfds_ctscangaze.base import GazeBuilder
from tfds_ctscangaze.ct_scan_gaze import CtScanGaze
from tfds_ctscangaze.osie import Osie
from tfds_ctscangaze.simulated import CtScanGazeSimulated, CtScanGazeSyntheticSimulated
from tfds_ctscangaze.synthetic import CtScanGazeSynthetic

BUILDERS: tuple[type[GazeBuilder], ...] = (
    CtScanGaze,
    CtScanGazeSimulated,
    CtScanGazeSynthetic,
    CtScanGazeSyntheticSimulated,
    Osie,
)

__all__ = [
    "BUILDERS",
    "CtScanGaze",
    "CtScanGazeSimulated",
    "CtScanGazeSynthetic",
    "CtScanGazeSyntheticSimulated",
    "GazeBuilder",
    "Osie",
]
