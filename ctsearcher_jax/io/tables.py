"""Scanpath tables: one row per fixation, as programs and spreadsheets save them."""

import csv
import io
import itertools
import re
from collections.abc import Iterable, Sequence

import numpy as np
from etils.epath import Path
from jaxtyping import Float

from ctsearcher_jax.errors import InputError
from ctsearcher_jax.files import PathLike, write_text
from ctsearcher_jax.io.names import subject_name, volume_name
from ctsearcher_jax.io.text import read_text
from ctsearcher_jax.scanpath import Scanpath

_NUMERIC = ["x", "y", "z", "duration_s"]
_COLUMNS = ["name", "subject", *_NUMERIC]
_UNITS_PER_SECOND = {
    "duration": 1,
    "durations": 1,
    "durationsec": 1,
    "durationseconds": 1,
    "durationms": 1000,
    "durationmsec": 1000,
    "durationmilliseconds": 1000,
}
_HEADER_WITHIN_ROWS = 50
_FORMULA = re.compile(r"'*[=+\-@\t\r]")
_THOUSANDS_OR_DECIMALS = re.compile(r"[+-]?[1-9]\d{0,2}[.,]\d{3}")


def _key(heading: str) -> str:
    return re.sub(r"[\W_]", "", heading.lower())


def _find_header(text: str) -> tuple[str, int, list[str]]:
    """The separator, the header's row number and its keys: those that show columns x and y."""
    start = text[:100_000]
    for separator in ",;\t|":
        rows = csv.reader(io.StringIO(start, newline=""), delimiter=separator, skipinitialspace=True)
        for number, row in enumerate(itertools.islice(rows, _HEADER_WITHIN_ROWS)):
            keys = [_key(cell) for cell in row]
            if "x" in keys and "y" in keys:
                return separator, number, keys
    raise InputError("found no header row. The columns are name, subject, x, y, z, duration_s.")


def _find_columns(keys: list[str]) -> dict[str, int]:
    columns: dict[str, int] = {}
    for index, key in enumerate(keys):
        column = "duration_s" if key in _UNITS_PER_SECOND else key
        if column in _COLUMNS and columns.setdefault(column, index) != index:
            raise InputError(f"columns {columns[column] + 1} and {index + 1} both give {column}. Keep one.")
    if missing := [column for column in _COLUMNS if column not in columns]:
        raise InputError(f"there is no column {missing[0]}. The columns are name, subject, x, y, z, duration_s.")
    return columns


def _refuse_ambiguous_marks(cells: list[str], lines: list[int]) -> None:
    """1,234 is a decimal only where other cells show that the file's decimal mark is the comma."""
    doubtful = [bool(_THOUSANDS_OR_DECIMALS.fullmatch(cell.strip())) for cell in cells]
    clear = "".join(cell for cell, doubt in zip(cells, doubtful, strict=True) if not doubt)
    decimal_marks = {mark for mark in ".," if mark in clear} or {"."}
    for index in np.flatnonzero(doubtful):
        if {"," if "," in cells[index] else "."} != decimal_marks:
            raise InputError(
                f"line {lines[index // len(_NUMERIC)]}: {cells[index]!r} may be thousands or a decimal. "
                "Save the numbers with one decimal mark and no thousands separator."
            )


def _numbers(cells: list[str], lines: list[int]) -> Float[np.ndarray, "rows 4"]:
    if any("," in cell for cell in cells):
        _refuse_ambiguous_marks(cells, lines)
    numbers = np.empty(len(cells))
    for index, cell in enumerate(cells):
        try:
            numbers[index] = float(cell.replace(",", ".").replace("\N{MINUS SIGN}", "-"))
        except ValueError:
            row, column = divmod(index, len(_NUMERIC))
            raise InputError(f"line {lines[row]}: {_NUMERIC[column]} is {cell!r}, not a number") from None
    return numbers.reshape(-1, len(_NUMERIC))


def _label(cell: str) -> str:
    cell = cell.strip()
    return cell[1:] if cell.startswith("'") and _FORMULA.match(cell) else cell


def read_table(path: Path) -> list[Scanpath]:
    """Rows with the same name and subject form one scanpath, in the order of the file."""
    text = read_text(path)
    try:
        return _parse(text)
    except csv.Error as error:
        raise InputError(f"this is not a table ({error})") from None


def _parse(text: str) -> list[Scanpath]:
    separator, header_row, keys = _find_header(text)
    columns = _find_columns(keys)
    numeric_at, last = [columns[column] for column in _NUMERIC], max(columns.values())
    reader = csv.reader(io.StringIO(text, newline=""), delimiter=separator, skipinitialspace=True)
    rows_of: dict[tuple[str, str], list[int]] = {}
    cells: list[str] = []
    lines: list[int] = []
    for row in itertools.islice(reader, header_row + 1, None):
        if not "".join(row).strip():
            continue
        if len(row) <= last or "".join(row[len(keys) :]).strip():
            raise InputError(f"line {reader.line_num} has {len(row)} cells, but the header has {len(keys)}")
        name, subject = volume_name(_label(row[columns["name"]])), subject_name(_label(row[columns["subject"]]))
        if not (name and subject):
            raise InputError(f"line {reader.line_num} lacks its {'subject' if name else 'name'}. Fill in every row.")
        rows_of.setdefault((name, subject), []).append(len(lines))
        lines.append(reader.line_num)
        cells += [row[index] for index in numeric_at]
    if (last_name := next(reversed(rows_of), ("",))[0]).lower() in ("total", "sum"):
        raise InputError(f"line {lines[-1]}, named {last_name}, looks like a spreadsheet's total. Remove it.")
    fixations = _numbers(cells, lines)
    fixations[:, -1] /= _UNITS_PER_SECOND[keys[columns["duration_s"]]]
    return [Scanpath(fixations[rows], None, name, subject) for (name, subject), rows in rows_of.items()]


def write_csv(path: PathLike, header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Text that a spreadsheet would run as a formula gets a leading apostrophe."""
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    writer.writerow(header)
    writer.writerows(
        [f"'{cell}" if isinstance(cell, str) and _FORMULA.match(cell) else cell for cell in row] for row in rows
    )
    write_text(Path(path), text.getvalue())


def write_scanpaths(path: PathLike, scanpaths: Sequence[Scanpath]) -> None:
    """Adds RAS world coordinates if every scanpath has an affine."""
    in_patient = all(each.geometry is not None and each.geometry.affine is not None for each in scanpaths)
    header = _COLUMNS + ["x_mm", "y_mm", "z_mm"] * in_patient
    rows = (
        [each.name, each.subject, *numbers]
        for each in scanpaths
        for numbers in np.hstack(
            [each.fixations, each.positions_mm.round(4)] if in_patient else [each.fixations]
        ).tolist()
    )
    write_csv(path, header, rows)
