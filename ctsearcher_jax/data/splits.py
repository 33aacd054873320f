"""Splits by recording, since the CTs of one recording show one patient."""

import dataclasses
from collections.abc import Iterable

from ctsearcher_jax import files
from ctsearcher_jax.data.cases import SPLITS, Dataset
from ctsearcher_jax.errors import InputError


def _shuffled(recordings: Iterable[str], seed: int) -> list[str]:
    """Ordered by a hash, which no library's random stream and no file order can change."""
    return sorted(set(recordings), key=lambda recording: files.digest(seed, recording))


def split_recordings(recordings: Iterable[str], seed: int) -> dict[str, str]:
    """Each recording's split: 70% train, 10% validation and 20% test, with at least one in each."""
    order = _shuffled(recordings, seed)
    if len(order) < len(SPLITS):
        raise InputError(f"there are {len(order)} recordings, but training, validation and test need one each")
    validation, test = max(round(0.1 * len(order)), 1), max(round(0.2 * len(order)), 1)
    splits = ["test"] * test + ["validation"] * validation + ["train"] * (len(order) - test - validation)
    return dict(zip(order, splits, strict=True))


def cross_validation_folds(dataset: Dataset, folds: int, seed: int) -> list[Dataset]:
    """Each recording is tested in exactly one fold. An eighth of the rest validates, as in 70:10:20."""
    order = _shuffled((case.recording for case in dataset.cases), seed)
    if not 3 <= folds <= len(order):
        raise InputError(f"evaluation.folds is {folds}, but must be 0, or from 3 to the {len(order)} recordings")
    datasets = []
    for fold in range(folds):
        start, stop = fold * len(order) // folds, (fold + 1) * len(order) // folds
        rest = order[stop:] + order[:start]
        validation = max(round(len(rest) / 8), 1)
        members = zip(SPLITS, map(set, (rest[validation:], rest[:validation], order[start:stop])), strict=True)
        cases = {split: tuple(case for case in dataset.cases if case.recording in chosen) for split, chosen in members}
        datasets.append(dataclasses.replace(dataset, **cases))
    return datasets
