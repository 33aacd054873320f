"""Tables as programs and spreadsheets save them: any separator, decimal mark, letter case and column order."""

import csv
import dataclasses
import io
import itertools
import operator
import re
from collections.abc import Iterable, Mapping, Sequence

import numpy as np
from etils.epath import Path
from jaxtyping import Float

from ctsearcher_jax.errors import InputError, one_problem
from ctsearcher_jax.files import PathLike, write_text
from ctsearcher_jax.io.locations import Location
from ctsearcher_jax.io.text import read_text

_PER_SECOND = {
    **dict.fromkeys(("s", "sec", "secs", "seconds"), 1.0),
    **dict.fromkeys(("ms", "msec", "millis", "milliseconds"), 1e3),
    **dict.fromkeys(("us", "\N{GREEK SMALL LETTER MU}s", "usec", "microseconds"), 1e6),
}
_PIXELS = ("px", "pixel", "pixels", "dacspx", "vox", "voxel", "voxels")
_HEADER_WITHIN_ROWS = 50
_FORMULA = re.compile(r"'*[=+\-@\t\r]")
_THOUSANDS_OR_DECIMALS = re.compile(r"[+-]?[1-9]\d{0,2}[.,]\d{3}")


@dataclasses.dataclass(frozen=True)
class Column:
    """Other headings that a column may have, which count only if it does not have its own."""

    aliases: tuple[str, ...] = ()
    is_time: bool = False
    required: bool = True


Columns = Mapping[str, Column]


def _key(heading: str) -> str:
    return re.sub(r"[\W_]", "", heading.casefold())


def _matches(keys: Sequence[str], name: str, column: Column) -> list[tuple[int, str]]:
    """The place and unit of each heading that gives the column."""
    units = ("", *(_PER_SECOND if column.is_time else _PIXELS))
    for heading in (name.removesuffix("_s"), *column.aliases):
        unit_of = {_key(heading) + joint + unit: unit for unit in units for joint in ("", "in")}
        if found := [(index, unit_of[key]) for index, key in enumerate(keys) if key in unit_of]:
            return found
    return []


def _rows(text: str, separator: str) -> "csv._reader":  # pyright: ignore[reportAttributeAccessIssue]
    return csv.reader(io.StringIO(text, newline=""), delimiter=separator, skipinitialspace=True)


def _find_header(text: str, columns: Columns) -> tuple[str, int, list[str]]:
    """The separator, the row number and the keys of the row that names the most columns."""
    best, most = None, 1
    for separator in ",;\t|":
        for number, row in enumerate(itertools.islice(_rows(text[:100_000], separator), _HEADER_WITHIN_ROWS)):
            if len(row) > most and any(cell[:1].isalpha() for cell in row):
                keys = list(map(_key, row))
                if (count := sum(bool(_matches(keys, *each)) for each in columns.items())) > most:
                    best, most = (separator, number, keys), count
                if count >= sum(column.required for column in columns.values()):
                    return best or (separator, number, keys)
    if best is None:
        raise InputError(f"found no header row. {_expected(columns)}")
    return best


def _expected(columns: Columns) -> str:
    return f"The columns must be {', '.join(name for name, column in columns.items() if column.required)}."


@dataclasses.dataclass(frozen=True)
class Sheet:
    cells: Mapping[str, Sequence[str]]  # Of the columns that were found.
    headings: Mapping[str, str]  # In lower case, with letters and digits alone.
    units: Mapping[str, str]
    lines: Sequence[int]

    @classmethod
    def read(cls, path: Location, columns: Columns) -> "Sheet":
        try:
            return cls._parse(read_text(path), columns)
        except csv.Error as error:
            raise InputError(f"this is not a table ({error})") from None

    @classmethod
    def _parse(cls, text: str, columns: Columns) -> "Sheet":
        separator, header_row, keys = _find_header(text, columns)
        places, units = {}, {}
        for name, column in columns.items():
            found = _matches(keys, name, column)
            if len(found) > 1:
                raise InputError(f"columns {found[0][0] + 1} and {found[1][0] + 1} both give {name}. Keep one.")
            if found:
                places[name], units[name] = found[0]
            elif column.required:
                in_mm = f" Give {name} as a voxel's index, not in millimetres." * (f"{name}mm" in keys)
                raise InputError(f"there is no column {name}. {_expected(columns)}{in_mm}")
        last = max(place for name, place in places.items() if columns[name].required)
        pick, reader, rows, lines = operator.itemgetter(*places.values()), _rows(text, separator), [], []
        for row in itertools.islice(reader, header_row + 1, None):
            if not "".join(row).strip():
                continue
            if len(row) != len(keys):
                if len(row) <= last or "".join(row[len(keys) :]).strip():
                    with one_problem():
                        raise InputError(f"line {reader.line_num} has {len(row)} cells, but the header has {len(keys)}")
                    continue
                row += [""] * (len(keys) - len(row))
            rows.append(pick(row))
            lines.append(reader.line_num)
        return cls(
            {name: [row[index] for row in rows] for index, name in enumerate(places)},
            {name: keys[place] for name, place in places.items()},
            units,
            lines,
        )

    def __len__(self) -> int:
        return len(self.lines)

    def where(self, chosen: Iterable[object]) -> "Sheet":
        chosen = list(chosen)
        cells = {name: list(itertools.compress(column, chosen)) for name, column in self.cells.items()}
        return Sheet(cells, self.headings, self.units, list(itertools.compress(self.lines, chosen)))

    def text(self, name: str) -> list[str]:
        """Blanks for a column that is absent."""
        column = self.cells.get(name, [""] * len(self))
        cleaned = {cell: _unescaped(cell.strip()) for cell in set(column)}
        return [cleaned[cell] for cell in column]

    def _refuse_ambiguous_marks(self, cells: list[str]) -> None:
        """1,234 is a decimal only where other cells show that the file's decimal mark is the comma."""
        doubtful = [bool(_THOUSANDS_OR_DECIMALS.fullmatch(cell.strip())) for cell in cells]
        clear = "".join(cell for cell, doubt in zip(cells, doubtful, strict=True) if not doubt)
        decimal_marks = {mark for mark in ".," if mark in clear} or {"."}
        for index in np.flatnonzero(doubtful).tolist():
            if {"," if "," in cells[index] else "."} != decimal_marks:
                raise self._ambiguity(cells, index)

    def _ambiguity(self, cells: Sequence[str], index: int) -> InputError:
        return InputError(
            f"line {self.lines[index % len(self)]}: {cells[index]!r} may be thousands or a decimal. "
            "Save the numbers with one decimal mark and no thousands separator."
        )

    def _seconds(self, name: str, values: np.ndarray, time_unit: str) -> np.ndarray:
        """Among whole milliseconds, which a tracker's always are, 1.250 may be a thousand and more."""
        cells, per_second = self.cells[name], _PER_SECOND[self.units[name] or time_unit]
        dotted = [index for index, cell in enumerate(cells) if "." in cell] if per_second > 1 else []
        if (
            dotted
            and (len(dotted) < len(cells) or time_unit != "s")
            and all(_THOUSANDS_OR_DECIMALS.fullmatch(cells[index]) for index in dotted)
        ):
            raise self._ambiguity(cells, dotted[0])
        return values / per_second

    def numbers(
        self, *names: str, blank_is_nan: bool = False, time_unit: str = "s"
    ) -> Float[np.ndarray, "rows columns"]:
        """Times are seconds. A heading without a unit is taken to be in `time_unit`, if the name ends in _s."""
        given = cells = [cell for name in names for cell in self.cells[name]]
        if (joined := "\0".join(cells)).count(",") or "\N{MINUS SIGN}" in joined:
            self._refuse_ambiguous_marks(cells)
            cells = joined.replace(",", ".").replace("\N{MINUS SIGN}", "-").split("\0")
        cells = ["nan" if cell.strip() in ("", ".", "NA") else cell for cell in cells] if blank_is_nan else cells
        try:
            values = np.fromiter(map(float, cells), float, len(cells))
        except ValueError:
            values = np.full(len(cells), np.nan)
            for index, cell in enumerate(cells):
                with one_problem():
                    column, row = divmod(index, len(self))
                    values[index] = _number(cell, f"line {self.lines[row]}: {names[column]} is {given[index]!r}")
        columns = zip(names, values.reshape(len(names), len(self)), strict=True)
        return np.column_stack(
            [self._seconds(name, each, time_unit) if name.endswith("_s") else each for name, each in columns]
        )


def _number(cell: str, description: str) -> float:
    try:
        return float(cell)
    except ValueError:
        raise InputError(f"{description}, not a number") from None


def _unescaped(cell: str) -> str:
    return cell[1:] if cell.startswith("'") and _FORMULA.match(cell) else cell


def write_csv(path: PathLike, header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Text that a spreadsheet would run as a formula gets a leading apostrophe. A .tsv file gets tabs."""
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n", delimiter="\t" if Path(path).suffix.lower() == ".tsv" else ",")
    writer.writerow(header)
    writer.writerows(
        [f"'{cell}" if isinstance(cell, str) and _FORMULA.match(cell) else cell for cell in row] for row in rows
    )
    write_text(Path(path), text.getvalue())
