"""`ctsearcher convert`."""

import dataclasses
import logging
from collections.abc import Sequence

from etils.epath import Path

from ctsearcher_jax import files
from ctsearcher_jax.errors import InputError, abridged, located
from ctsearcher_jax.io import read_volume, write_volume
from ctsearcher_jax.io.manifest import write_manifest
from ctsearcher_jax.io.names import volume_name
from ctsearcher_jax.io.records import Record
from ctsearcher_jax.io.scanpaths import TABLE_SUFFIXES, read_records
from ctsearcher_jax.io.tables import write_table
from ctsearcher_jax.volume import Volume

_log = logging.getLogger(__name__)


def _moved(records: Sequence[Record], volume: Volume, name: str) -> list[Record]:
    if not (own := [each for each in records if each.scanpath.name == volume.name]):
        names = {each.scanpath.name for each in records}
        raise InputError(f"no scanpath is named {volume.name}. The names are {abridged(sorted(names))}.")
    moved = (each.scanpath.on(volume.geometry).evened() for each in own)
    return [
        dataclasses.replace(record, scanpath=dataclasses.replace(scanpath, name=name))
        for record, scanpath in zip(own, moved, strict=True)
    ]


def _convert_volume(source: str, target: Path, scanpaths: str | None, overwrite: bool) -> None:
    table = target.with_name(f"{volume_name(target.name)}.csv")
    if scanpaths and not overwrite:
        files.refuse_existing([table])
    volume = read_volume(source)
    if volume.affine is None:
        raise InputError(f"{source} is an image, which has no place in the patient. It can be used as it is.")
    if scanpaths:
        records = read_records(scanpaths)
        with located(scanpaths):
            write_table(table, _moved(records, volume, volume_name(target.name)))
    even = volume.evened()
    write_volume(target, even, None)
    if even is not volume:
        _log.info(
            "The steps between its %d slices are uneven, so they were resampled to %d. Slice numbers have changed%s.",
            *(each.geometry.shape[2] for each in (volume, even)),
            f", and {table} has the gaze on the new ones" if scanpaths else "; --scanpaths moves gaze with them",
        )


def run(source: str, target: str, scanpaths: str | None, overwrite: bool) -> None:
    path, name = Path(target), target.lower()
    if not overwrite:
        files.refuse_existing([path])
    if name.endswith((".nii", ".nii.gz")):
        _convert_volume(source, path, scanpaths, overwrite)
    elif not name.endswith((*TABLE_SUFFIXES, ".json")):
        raise InputError(f"{target} must end in .nii or .nii.gz for a volume, or in .csv, .tsv or .json for scanpaths")
    elif scanpaths:
        raise InputError("--scanpaths goes with a volume")
    else:
        (write_manifest if name.endswith(".json") else write_table)(path, read_records(source))
    _log.info("Wrote %s", target)
