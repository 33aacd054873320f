"""One entrance for every scanpath format."""

from ctsearcher_jax.errors import InputError, located
from ctsearcher_jax.files import PathLike
from ctsearcher_jax.io.locations import Location, entries, location
from ctsearcher_jax.io.manifest import read_manifest
from ctsearcher_jax.io.osie import read_osie_fixations
from ctsearcher_jax.io.records import Record
from ctsearcher_jax.io.tables import read_table
from ctsearcher_jax.scanpath import Scanpath

TABLE_SUFFIXES = (".csv", ".tsv")


def read_records(path: PathLike | Location) -> list[Record]:
    path = location(path)
    if path.is_dir():
        if not (tables := [each for each in entries(path) if each.suffix.lower() in TABLE_SUFFIXES]):
            raise InputError(f"there is no .csv file in {path}")
        return [record for table in tables for record in read_records(table)]
    if not path.exists():
        raise InputError(f"{path} does not exist")
    with located(path):
        match path.suffix.lower():
            case ".json":
                records = read_manifest(path)
            case ".mat":
                records = list(map(Record, read_osie_fixations(path)))
            case ".xlsx" | ".xls" | ".ods":
                raise InputError("this is a workbook. Save the sheet as CSV.")
            case _:
                records = read_table(path)
        if not records:
            raise InputError("it holds no scanpath")
    return records


def read_scanpaths(path: PathLike) -> list[Scanpath]:
    """Reads a table, CT-ScanGaze's JSON, OSIE's .mat, or a folder of tables. None gives a geometry."""
    return [record.scanpath for record in read_records(path)]
