"""Reading behaviour of groups of scanpaths, such as the readers' and a model's, side by side."""

from collections.abc import Callable, Mapping, Sequence

import numpy as np

from ctsearcher_jax.config import BehaviourSettings
from ctsearcher_jax.evaluation.statistics import ScoreTable
from ctsearcher_jax.metrics import behaviour
from ctsearcher_jax.scanpath import Scanpath, by_name

_PERCENTILES = (5, 25, 50, 75, 95)


def measure_groups(
    groups: Mapping[str, Sequence[Scanpath]],
    mask_of: Callable[[str], behaviour.Mask | None],
    recording_of: Callable[[str], str],
    settings: BehaviourSettings | None = None,
) -> dict[str, ScoreTable]:
    """Each volume's mask is made once. The eye movement index is scaled over all groups together."""
    measures: dict[Scanpath, dict[str, float]] = {}
    for name, scanpaths in by_name(scanpath for group in groups.values() for scanpath in group).items():
        mask = mask_of(name)
        measures |= {scanpath: behaviour.measure(scanpath, mask, settings) for scanpath in scanpaths}
    for each, index in zip(measures.values(), behaviour.eye_movement_indices(list(measures.values())), strict=True):
        each["eye_movement_index"] = index
    return {
        label: ScoreTable(
            [scanpath.name for scanpath in group],
            [scanpath.subject for scanpath in group],
            [recording_of(scanpath.name) for scanpath in group],
            {measure: np.array([measures[scanpath][measure] for scanpath in group]) for measure in measures[group[0]]},
        )
        for label, group in groups.items()
    }


def pooled_values(scanpaths: Sequence[Scanpath]) -> dict[str, np.ndarray]:
    return {
        "saccade_amplitude": np.concatenate([behaviour.saccade_amplitudes(scanpath) for scanpath in scanpaths]),
        "fixation_duration_s": np.concatenate([scanpath.durations_s for scanpath in scanpaths]),
    }


def distributions(scanpaths: Sequence[Scanpath]) -> dict[str, dict[str, float | None]]:
    """Percentiles over all saccades and all fixations."""
    return {
        name: {f"p{share}": float(np.percentile(values, share)) if len(values) else None for share in _PERCENTILES}
        for name, values in pooled_values(scanpaths).items()
    }
