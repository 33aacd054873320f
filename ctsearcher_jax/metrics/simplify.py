"""MultiMatch's simplification in 3D: merges saccades that are short, or that keep their direction."""

import dataclasses

import numpy as np
from jaxtyping import Bool

from ctsearcher_jax.metrics.multimatch import angle_between
from ctsearcher_jax.scanpath import Scanpath
from ctsearcher_jax.volume import Geometry


def _every_other(candidates: Bool[np.ndarray, "n"]) -> Bool[np.ndarray, "n"]:
    """The first, third, ... of each run of candidates: a saccade is merged once in a pass."""
    places = np.arange(len(candidates))
    last_gap = np.maximum.accumulate(np.where(candidates, -1, places))
    return candidates & ((places - last_gap) % 2 == 1)


def simplify(
    scanpath: Scanpath, max_duration_s: float = 0.3, max_angle_deg: float = 45.0, max_amplitude_share: float = 0.1
) -> Scanpath:
    """Drops fixations between merged saccades, until nothing changes. The first and last always stay.

    Angles and amplitudes are in voxels, and the amplitude is a share of the volume's diagonal in voxels,
    as in the CT-ScanGaze paper. Saccades in one direction merge across a fixation briefer than
    `max_duration_s`; a short saccade merges with the next if the fixation at either end of it is.
    """
    max_amplitude = max_amplitude_share * Geometry(scanpath.grid.shape).diagonal

    def by_direction(fixations: np.ndarray) -> np.ndarray:
        saccades = np.diff(fixations[:, :3], axis=0)
        moves = np.linalg.norm(saccades, axis=1) > 0
        straight = (angle_between(saccades[:-1], saccades[1:]) < np.radians(max_angle_deg)) & moves[:-1] & moves[1:]
        return _every_other(straight & (fixations[1:-1, 3] < max_duration_s))

    def by_amplitude(fixations: np.ndarray) -> np.ndarray:
        brief = fixations[:, 3] < max_duration_s
        short = np.linalg.norm(np.diff(fixations[:, :3], axis=0), axis=1) < max_amplitude
        mergeable = short & (brief[:-1] | brief[1:])
        dropped = _every_other(mergeable[:-1])
        dropped[-1] |= mergeable[-1]  # The last saccade has no successor, and joins the one before.
        return dropped

    kept, before = np.arange(len(scanpath)), None
    while len(kept) != before:
        before = len(kept)
        for rule in (by_direction, by_amplitude):
            if len(kept) > 2:
                kept = np.delete(kept, 1 + np.flatnonzero(rule(scanpath.fixations[kept])))
    sentences = scanpath.sentences and tuple(scanpath.sentences[index] for index in kept)
    return dataclasses.replace(scanpath, fixations=scanpath.fixations[kept], sentences=sentences)
