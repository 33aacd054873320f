"""One entrance for every scanpath format."""

from etils.epath import Path

from ctsearcher_jax.errors import InputError, located
from ctsearcher_jax.files import PathLike
from ctsearcher_jax.io.osie import read_osie_fixations
from ctsearcher_jax.io.release import read_manifest
from ctsearcher_jax.io.tables import read_table
from ctsearcher_jax.scanpath import Scanpath


def read_scanpaths(path: PathLike) -> list[Scanpath]:
    """Reads a table, CT-ScanGaze's JSON, OSIE's .mat, or a folder of CSV files. None gives a geometry."""
    path = Path(path)
    if path.is_dir():
        if not (tables := sorted(path.glob("*.csv"))):
            raise InputError(f"there is no .csv file in {path}")
        return [scanpath for table in tables for scanpath in read_scanpaths(table)]
    if not path.exists():
        raise InputError(f"{path} does not exist")
    with located(path):
        match path.suffix.lower():
            case ".json":
                scanpaths = [record.scanpath for record in read_manifest(path)]
            case ".mat":
                scanpaths = read_osie_fixations(path)
            case _:
                scanpaths = read_table(path)
        if not scanpaths:
            raise InputError("it holds no scanpath")
    return scanpaths
