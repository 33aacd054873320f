"""Users' own scanpath files, placed on their volumes and matched by name."""

import dataclasses
from collections.abc import Sequence

import numpy as np

from ctsearcher_jax.errors import InputError, abridged, located
from ctsearcher_jax.evaluation.scoring import Comparison
from ctsearcher_jax.evaluation.sentences import SentenceScorer
from ctsearcher_jax.evaluation.statistics import ScoreTable
from ctsearcher_jax.io import VolumeFolder
from ctsearcher_jax.io.records import recordings_in
from ctsearcher_jax.io.scanpaths import read_records
from ctsearcher_jax.metrics.language import unavailable
from ctsearcher_jax.scanpath import Scanpath, by_name
from ctsearcher_jax.volume import Geometry


def space_of(
    volumes: str | None, shape: Sequence[int] | None, spacing_mm: Sequence[float] | None
) -> VolumeFolder | Geometry:
    if shape is not None:
        return Geometry.from_spacing(shape, spacing_mm)
    if volumes is None or spacing_mm is not None:
        raise InputError("give either --volumes, whose files hold their spacing, or --shape with or without --spacing")
    return VolumeFolder(volumes)


def placed(scanpaths: Sequence[Scanpath], space: VolumeFolder | Geometry, source: str) -> list[Scanpath]:
    with located(source):
        return [each.on(space if isinstance(space, Geometry) else space.geometry(each.name)) for each in scanpaths]


@dataclasses.dataclass(frozen=True)
class Matched:
    comparisons: list[Comparison]
    notes: list[str]  # What was left out or moved.


def match_files(truth: str, predicted: str, space: VolumeFolder | Geometry, between_readers: bool) -> Matched:
    """With `between_readers`, `predicted` only names the volumes, and each reader is predicted by the others."""
    records = read_records(truth), read_records(predicted)
    truths, predictions = (by_name(record.scanpath for record in each) for each in records)
    recording_of = recordings_in(records[0])
    if not (names := sorted(truths.keys() & predictions.keys())):
        raise InputError(
            f"no name is in both files. {truth} has {abridged(truths, 3)}; {predicted} has {abridged(predictions, 3)}."
        )
    comparisons = [
        Comparison(
            recording_of(name),
            placed(truths[name], space, truth),
            None if between_readers else placed(predictions[name], space, predicted),
        )
        for name in names
    ]
    unmatched = {
        "prediction": sorted(truths.keys() - predictions.keys()),
        "truth": sorted(predictions.keys() - truths.keys()),
    }
    notes = [
        f"Left out, with no {side}: {len(names)} volumes ({abridged(names)})."
        for side, names in unmatched.items()
        if names
    ]
    if any(record.simulated for each in records for record in each):
        notes.append("These scanpaths are simulated, or from a model of simulated data.")
    if outside := sum(path.num_outside for each in comparisons for path in (*each.truths, *(each.predictions or ()))):
        notes.append(
            f"{outside} fixations lie up to a voxel outside their volume: "
            "standard clamps them, and the other protocols take them as given."
        )
    return Matched(comparisons, notes)


def score_sentence_files(
    truth: str, predicted: str, space: VolumeFolder | Geometry, by_fixation: bool
) -> tuple[ScoreTable, list[str]]:
    """On the volumes for which both files have sentences. Also gives notes on what was left out."""
    records, said = read_records(truth), [record.scanpath for record in read_records(predicted)]
    names = {each.name for each in said if each.sentences}
    if not names:
        raise InputError(f"{predicted} has no sentences. They go in a column named sentence.")
    others = {(each.name, each.subject): each for each in said if each.name in names}
    if len(others) < sum(each.name in names for each in said):
        raise InputError(f"{predicted} has two scanpaths with the same name and subject, so they cannot be paired")
    told = [record.scanpath for record in records if record.scanpath.sentences]
    truths = placed([each for each in told if each.name in names], space, truth)
    if unpaired := [
        f"{each.name} (subject {each.subject})" for each in truths if (each.name, each.subject) not in others
    ]:
        raise InputError(f"{predicted} has no scanpath for {abridged(unpaired)}")
    partners = placed([others[each.name, each.subject] for each in truths], space, predicted)
    for one, other in zip(truths, partners, strict=True) if by_fixation else ():
        if len(one) != len(other) or not np.allclose(one.positions_vox, other.positions_vox, atol=1):
            raise InputError(f"the fixations of {one.name}, subject {one.subject}, differ. Use --sentences scanpath.")
    scorer = SentenceScorer(truths, recordings_in(records))
    if (table := scorer.by_fixation(partners) if by_fixation else scorer.by_scanpath(partners)) is None:
        raise InputError(
            f"no scanpath of {truth} has {'a' if by_fixation else 'every'} sentence on a volume "
            f"that {predicted} has sentences for"
        )
    counts = {
        "have no sentences on their volume in the other file": len(told) - len(truths),
        "lack a sentence for some fixation": 0 if by_fixation else len(truths) - len(table.names),
    }
    remarks = {
        "predicted sentences are blank, and score 0.": sum(
            bool(true) and not text
            for one, other in zip(truths, partners, strict=True)
            for true, text in zip(one.sentences, other.sentences_or_blanks, strict=False)
        ),
        "have no cider_r, since all their words are in every reference.": np.isnan(table.values["cider_r"]).sum(),
    }
    return table, [f"{count} {remark}" for remark, count in remarks.items() if count] + [
        f"Left out: {count} true scanpaths that {why}." for why, count in counts.items() if count
    ] + unavailable()
