"""Scanpath tables: one row per fixation."""

import collections
import functools
import itertools
from collections.abc import Sequence

import numpy as np

from ctsearcher_jax.errors import InputError, one_problem
from ctsearcher_jax.files import PathLike
from ctsearcher_jax.io.locations import Location
from ctsearcher_jax.io.names import subject_name, volume_name
from ctsearcher_jax.io.records import Record
from ctsearcher_jax.io.sheets import Column, Sheet, write_csv
from ctsearcher_jax.scanpath import Scanpath

_COLUMNS = {
    "name": Column(("volume", "file name", "file")),
    "subject": Column(("reader", "participant", "observer", "radiologist")),
    "x": Column(),
    "y": Column(),
    "z": Column(("slice",)),
    "duration_s": Column(("fixation duration", "dur"), is_time=True),
    "reading": Column(required=False),
    "patient": Column(("patient id", "recording"), required=False),
    "sentence": Column(("explanation", "speech"), required=False),
    **dict.fromkeys(("split", "report", "findings", "simulated", "labelled_by"), Column(required=False)),
}


def read_table(path: Location) -> list[Record]:
    """Rows with the same name, subject and reading form one scanpath, in the order of the file."""
    sheet = Sheet.read(path, _COLUMNS)
    if len(sheet) and (last := sheet.text("name")[-1]).lower() in ("total", "sum"):
        raise InputError(f"line {sheet.lines[-1]}, named {last}, looks like a spreadsheet's total. Remove it.")
    as_written: dict[tuple[str, ...], list[int]] = collections.defaultdict(list)
    for row, key in enumerate(zip(*map(sheet.text, ("name", "subject", "reading")), strict=True)):
        as_written[key].append(row)
    rows_of: dict[tuple[str, ...], list[int]] = collections.defaultdict(list)
    for (name, subject, reading), rows in as_written.items():
        with one_problem():
            if not (name and subject):
                lacking = "subject" if name else "name"
                raise InputError(f"line {sheet.lines[rows[0]]} lacks its {lacking}. Fill in every row.")
            rows_of[volume_name(name), subject_name(subject), subject_name(reading)] += rows
    fixations = sheet.numbers("x", "y", "z", "duration_s")
    notes = {name: sheet.text(name) for name in ("patient", "split", "report", "findings", "simulated", "labelled_by")}

    sentences = sheet.text("sentence")

    def record(name: str, subject: str, rows: list[int]) -> Record:
        def distinct(column: str) -> list[str]:
            return list(dict.fromkeys(filter(None, map(notes[column].__getitem__, rows))))

        for column in ("patient", "split"):
            if len({subject_name(each).casefold() for each in distinct(column)}) > 1:
                raise InputError(f"the rows of {name}, subject {subject}, differ in their {column}")
        said = tuple(sentences[row] for row in rows)
        return Record(
            Scanpath(fixations[rows], None, name, subject, said if any(said) else ()),
            subject_name("".join(distinct("patient")[:1])),
            "".join(distinct("split")[:1]),
            " ".join(distinct("report")),
            tuple(finding for cell in distinct("findings") for finding in cell.splitlines()),
            any(cell.lower() in ("true", "yes", "1") for cell in distinct("simulated")),
            ", ".join(distinct("labelled_by")),
        )

    records = []
    for (name, subject, _), rows in rows_of.items():
        with one_problem():
            records.append(record(name, subject, sorted(rows)))
    return records


def write_table(path: PathLike, records: Sequence[Record]) -> None:
    """Adds RAS world coordinates if every scanpath has an affine, and the optional columns that are in use."""
    scanpaths = [record.scanpath for record in records]
    in_patient = all(each.geometry is not None and each.geometry.affine is not None for each in scanpaths)
    counters = collections.defaultdict(functools.partial(itertools.count, 1))
    readings = [next(counters[each.name, each.subject]) for each in scanpaths]
    on_each_row = {
        "reading": readings if max(readings, default=1) > 1 else [],
        "recording": [record.recording for record in records],
        "split": [record.split for record in records],
        "simulated": [1 if record.simulated else "" for record in records],
        "labelled_by": [record.labelled_by for record in records],
    }
    on_first_row = {
        "report": [record.report for record in records],
        "findings": ["\n".join(record.findings) for record in records],
    }
    extras = {name: column for name, column in (on_each_row | on_first_row).items() if any(column)}
    rows, has_sentences = [], any(each.sentences for each in scanpaths)
    for index, each in enumerate(scanpaths):
        first = [column[index] for column in extras.values()]
        later = ["" if name in on_first_row else cell for name, cell in zip(extras, first, strict=True)]
        numbers = np.hstack([each.fixations, each.positions_mm.round(4)]) if in_patient else each.fixations
        said = each.sentences_or_blanks
        rows += (
            [each.name, each.subject, *row, *[said[at]] * has_sentences, *(later if at else first)]
            for at, row in enumerate(numbers.tolist())
        )
    header = [*list(_COLUMNS)[:6], *["x_mm", "y_mm", "z_mm"] * in_patient, *["sentence"] * has_sentences, *extras]
    write_csv(path, header, rows)


def write_scanpaths(path: PathLike, scanpaths: Sequence[Scanpath], simulated: bool = False) -> None:
    write_table(path, [Record(scanpath, simulated=simulated) for scanpath in scanpaths])
