"""Users' own scanpath files, placed on their volumes and matched by name."""

import dataclasses
from collections.abc import Sequence

from ctsearcher_jax.errors import InputError, abridged, located
from ctsearcher_jax.evaluation.scoring import Comparison
from ctsearcher_jax.io import VolumeFolder
from ctsearcher_jax.io.records import recordings_in
from ctsearcher_jax.io.scanpaths import read_records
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
