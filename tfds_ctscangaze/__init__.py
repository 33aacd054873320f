"""Importing this package registers its datasets with `tfds.load` and `tfds.data_source`."""

from tfds_ctscangaze.air_d import AirD
from tfds_ctscangaze.base import GazeBuilder
from tfds_ctscangaze.coco_search18 import CocoSearch18
from tfds_ctscangaze.ct_scan_gaze import CtScanGaze
from tfds_ctscangaze.osie import Osie
from tfds_ctscangaze.simulated import CtScanGazeExplainedSimulated, CtScanGazeSimulated, CtScanGazeSyntheticSimulated
from tfds_ctscangaze.synthetic import CtScanGazeSynthetic

BUILDERS: tuple[type[GazeBuilder], ...] = (
    CtScanGaze,
    CtScanGazeSimulated,
    CtScanGazeSynthetic,
    CtScanGazeSyntheticSimulated,
    CtScanGazeExplainedSimulated,
    Osie,
    AirD,
    CocoSearch18,
)

__all__ = [
    "BUILDERS",
    "AirD",
    "CocoSearch18",
    "CtScanGaze",
    "CtScanGazeExplainedSimulated",
    "CtScanGazeSimulated",
    "CtScanGazeSynthetic",
    "CtScanGazeSyntheticSimulated",
    "GazeBuilder",
    "Osie",
]
