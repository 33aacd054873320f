"""Splits by recording, since the CTs of one recording show one patient."""

import dataclasses
import logging
from collections.abc import Iterable, Sequence
from typing import Any

from ctsearcher_jax import files
from ctsearcher_jax.data.cases import SPLITS, Dataset
from ctsearcher_jax.data.sources import Source
from ctsearcher_jax.errors import InputError

_SPLIT_NAMED = {"training": "train", "val": "validation", "valid": "validation"} | {name: name for name in SPLITS}


def _shuffled(recordings: Iterable[str], seed: int) -> list[str]:
    """Ordered by a hash, which no library's random stream and no file order can change."""
    return sorted(set(recordings), key=lambda recording: files.digest(seed, recording))


def split_recordings(recordings: Iterable[str], seed: int, shares: tuple[float, float] = (0.1, 0.2)) -> dict[str, str]:
    """Each recording's split, with `shares` of them for validation and test, and at least one in each."""
    order = _shuffled(recordings, seed)
    if len(order) < len(SPLITS):
        raise InputError(f"there are {len(order)} recordings, but training, validation and test need one each")
    validation, test = (max(round(share * len(order)), 1) for share in shares)
    splits = ["test"] * test + ["validation"] * validation + ["train"] * (len(order) - test - validation)
    return dict(zip(order, splits, strict=True))


def _joined(sources: Sequence[Any], copies: Iterable[Sequence[Any]]) -> dict[str, str]:
    """Gives recordings that share a volume the first of their names."""
    name_of = {source.recording: source.recording for source in sources}
    for group in copies:
        if len(names := {name_of[source.recording] for source in group}) > 1:
            name_of = {recording: min(names) if name in names else name for recording, name in name_of.items()}
    return name_of


def with_copies_joined(sources: Sequence[Source]) -> list[Source]:
    """Recordings that hold the same volume become one. Only volumes of equal shape and spacing are read for it."""
    alike: dict[Any, list[Source]] = {}
    for source in sources:
        alike.setdefault((source.geometry.ras.shape, *source.geometry.ras.spacing.round(3)), []).append(source)
    copies: dict[str, list[Source]] = {}
    for group in alike.values():
        for source in group if len({each.recording for each in group}) > 1 else ():
            copies.setdefault(source.read_volume().content_digest(), []).append(source)
    name_of = _joined(sources, copies.values())
    return [dataclasses.replace(source, recording=name_of[source.recording]) for source in sources]


def divided_recordings(sources: Sequence[Source], copies: Iterable[Sequence[Source]]) -> dict[str, list[str]]:
    """The recordings that lie in more than one split, with those splits."""
    name_of, splits = _joined(sources, copies), dict[str, set[str]]()
    for source in sources:
        splits.setdefault(name_of[source.recording], set()).update(filter(None, source.split.split("+")))
    return {recording: sorted(names) for recording, names in splits.items() if len(names) > 1}


def split_by_recording(sources: Sequence[Source], seed: int, shares: tuple[float, float] = (0.1, 0.2)) -> list[Source]:
    split_of = split_recordings((source.recording for source in sources), seed, shares)
    return [dataclasses.replace(source, split=split_of[source.recording]) for source in sources]


def split_as_published(sources: Sequence[Source], seed: int) -> list[Source]:
    """Where nothing is marked for validation, an eighth of the training recordings validates."""
    for source in sources:
        if source.split not in _SPLIT_NAMED:
            raise InputError(f"the split of {source.name} is {source.split!r}, but must be one of {', '.join(SPLITS)}")
    splits = [_SPLIT_NAMED[source.split] for source in sources]
    if "validation" not in splits:
        order = _shuffled(
            (each.recording for each, split in zip(sources, splits, strict=True) if split == "train"), seed
        )
        held = set(order[: max(round(len(order) / 8), 1)])
        splits = [
            "validation" if split == "train" and each.recording in held else split
            for each, split in zip(sources, splits, strict=True)
        ]
    if empty := [split for split in SPLITS if split not in splits]:
        raise InputError(f"the published split leaves no volume for {empty[0]}. Split by recording instead.")
    return [dataclasses.replace(each, split=split) for each, split in zip(sources, splits, strict=True)]


def without_held_out_recordings(sources: Sequence[Source]) -> list[Source]:
    """Keeps the test split whole. A recording that is in several splits stays in the last of them alone."""
    last = {source.recording: split for split in SPLITS for source in sources if source.split == split}
    kept = [source for source in sources if source.split == last[source.recording]]
    if empty := set(SPLITS) - {source.split for source in kept}:
        raise InputError(f"every image of {' and '.join(sorted(empty))} is in a later split too")
    if dropped := len(sources) - len(kept):
        logging.getLogger(__name__).info("Left out %d examples whose image is in a later split too.", dropped)
    return kept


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
