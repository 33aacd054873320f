"""How a scan was read: coverage, scrolling, and the size and pace of eye movements."""

import dataclasses
import itertools
from collections.abc import Sequence

import numpy as np
from jaxtyping import Bool, Float

from ctsearcher_jax.config import BehaviourSettings
from ctsearcher_jax.scanpath import Scanpath
from ctsearcher_jax.volume import Volume

# Coverage is counted on at most this many columns and rows of each slice.
_COVERAGE_WIDTH = 128


@dataclasses.dataclass(frozen=True)
class Mask:
    """The voxels that coverage counts, in RAS, taken at every `stride`th column and row."""

    inside: Bool[np.ndarray, "x y z"]
    stride: int

    @classmethod
    def above(cls, volume: Volume, threshold: float) -> "Mask":
        voxels = volume.to_ras().voxels[..., 0]
        stride = -(-max(voxels.shape[:2]) // _COVERAGE_WIDTH)
        return cls(voxels[stride // 2 :: stride, stride // 2 :: stride] > threshold, stride)

    @classmethod
    def of_body(cls, ct: Volume) -> "Mask":
        """The largest piece denser than air, with the lungs and other holes of each slice filled."""
        from scipy import ndimage  # Slow to import, and needed here alone.

        dense = cls.above(ct, max(-500.0, float(ct.voxels[::4, ::4].min())))  # A window may have clipped air.
        pieces = np.zeros(dense.inside.shape, np.int32)
        ndimage.label(dense.inside, output=pieces)
        largest = pieces == 1 + np.bincount(pieces.ravel(), minlength=2)[1:].argmax()
        in_slice = ndimage.generate_binary_structure(2, 1)[..., None]
        return cls(np.asarray(ndimage.binary_fill_holes(largest, in_slice)), dense.stride)


def coverage(scanpath: Scanpath, mask: Mask, radius_mm: float) -> float:
    """The share of the mask within the radius of a fixation on its own slice."""
    grid, positions = scanpath.grid.ras, scanpath.ras_positions_vox
    x, y = (mask.stride // 2 + mask.stride * np.arange(size) for size in mask.inside.shape[:2])
    seen = np.zeros(np.roll(mask.inside.shape, 1), bool)
    for (column, row, _), level in zip(positions, grid.nearest_voxels(positions)[:, 2], strict=True):
        seen[level] |= ((x[:, None] - column) * grid.spacing[0]) ** 2 + (
            (y - row) * grid.spacing[1]
        ) ** 2 <= radius_mm**2
    total = np.count_nonzero(mask.inside)
    return np.count_nonzero(seen.transpose(1, 2, 0) & mask.inside) / total if total else np.nan


def course_shares(scanpath: Scanpath) -> Float[np.ndarray, "courses"]:
    """For each stretch of scrolling in one direction, the share of the axial slices that it crosses."""
    grid = scanpath.grid.ras
    steps = np.diff(grid.nearest_voxels(scanpath.ras_positions_vox)[:, 2])
    courses = itertools.groupby(steps[steps != 0], key=lambda step: step > 0)
    return np.array([abs(sum(course)) for _, course in courses], float) / max(grid.shape[2] - 1, 1)


def saccade_amplitudes(scanpath: Scanpath) -> Float[np.ndarray, "saccades"]:
    """Within the axial plane, as the eye moves: in millimetres, or in voxels without an affine."""
    steps = np.diff(scanpath.ras_positions_vox, axis=0) * scanpath.grid.ras.spacing
    return np.hypot(steps[:, 0], steps[:, 1])


def _mean(values: Float[np.ndarray, "n"]) -> float:
    return float(values.mean()) if len(values) else np.nan


def measure(
    scanpath: Scanpath, mask: Mask | None = None, settings: BehaviourSettings | None = None
) -> dict[str, float]:
    """The measures that one scanpath decides alone. One that is undefined for it is NaN."""
    settings = settings or BehaviourSettings()
    shares, total_s = course_shares(scanpath), float(scanpath.durations_s.sum())
    kinds = np.bincount(np.digitize(shares, settings.run_shares), minlength=3)
    crossings = np.diff(scanpath.ras_fractions[:, :2] >= 0.5, axis=0).any(axis=1).sum()
    return {
        "fixations": float(len(scanpath)),
        "total_duration_s": total_s,
        "fixation_duration_s": _mean(scanpath.durations_s),
        "saccade_amplitude": _mean(saccade_amplitudes(scanpath)),
        "quadrant_crossings_per_s": float(crossings / total_s) if total_s else np.nan,
        "courses": float(len(shares)),
        "oscillations": float(kinds[0]),
        "half_runs": float(kinds[1]),
        "full_runs": float(kinds[2]),
        "coverage": np.nan if mask is None else float(coverage(scanpath, mask, settings.coverage_radius_mm)),
    }


def eye_movement_indices(measures: Sequence[dict[str, float]]) -> Float[np.ndarray, "scanpaths"]:
    """After Drew et al. 2013: near 0 for drillers, and up to 2 for scanners.

    Amplitude and crossings are each divided by their largest value among `measures`, then added.
    """
    parts = np.array([[each["saccade_amplitude"], each["quadrant_crossings_per_s"]] for each in measures])
    return (parts / np.maximum(np.nan_to_num(parts).max(axis=0), 1e-12)).sum(axis=1)
