"""One entrance for every volume format."""

import functools
import types
from collections.abc import Iterable, Iterator

from ctsearcher_jax.errors import InputError, abridged, located
from ctsearcher_jax.files import PathLike
from ctsearcher_jax.io import dicom, images, itk, nifti
from ctsearcher_jax.io.locations import Location, entries, is_zip, location
from ctsearcher_jax.io.names import is_volume_file, volume_name
from ctsearcher_jax.volume import Geometry, Volume

_MAX_DEPTH = 6  # MIMIC-CXR's images lie five folders down.


def _format_of(path: Location) -> types.ModuleType:
    if not path.exists():
        raise InputError("there is no such file or folder")
    suffix = path.suffix.lower()
    if path.is_dir() or is_zip(path) or (suffix not in (".nii", ".gz") and dicom.is_dicom(path)):
        return dicom
    return images if suffix in images.SUFFIXES else itk if suffix in itk.SUFFIXES else nifti


def name_of(path: Location) -> str:
    return volume_name(path.name if path.name not in ("", "..") else path.resolve().name)  # pyright: ignore[reportAttributeAccessIssue]


def read_geometry(path: PathLike | Location) -> Geometry:
    """Reads headers alone."""
    path = location(path)
    with located(path):
        return _format_of(path).read_geometry(path)


def read_volume(path: PathLike | Location) -> Volume:
    """Reads a file, or a folder of DICOM files, as it is stored, with its slope and intercept applied."""
    path = location(path)
    with located(path):
        voxels, geometry = _format_of(path).read_voxels(path)
        return Volume.on(geometry, voxels, name_of(path))


def levels_of(folder: Location) -> Iterator[list[Location]]:
    """A folder's entries, then theirs, and so on. Zip files come last, since an unzipped copy reads faster."""
    archives: list[Location] = []
    for level in ([folder], archives):
        for _ in range(_MAX_DEPTH):
            level = [each for parent in level for each in entries(parent)]
            yield level
            archives += filter(is_zip, level)
            level = [each for each in level if not is_volume_file(each.name) and each.is_dir()]


class VolumeFolder:
    """Finds volumes by name, in subfolders and zip files too. A name is looked up, and never used as a path."""

    def __init__(self, folder: PathLike | Location) -> None:
        self.folder = location(folder)
        if not (self.folder.is_dir() or (is_zip(self.folder) and self.folder.exists())):
            raise InputError(f"the folder {folder} does not exist")
        self._levels, self._found = levels_of(self.folder), dict[str, list[Location]]()
        self._archives: dict[str, list[Location]] = {}
        self.geometry = functools.cache(lambda name: read_geometry(self.path(name)))

    def _search_deeper(self) -> bool:
        if (level := next(self._levels, None)) is None:
            self._found = self._archives | self._found  # Last of all, a zip file may be a DICOM series.
            return False
        self._archives |= {volume_name(each.name): [each] for each in level if is_zip(each)}
        named: dict[str, list[Location]] = {}
        for each in level:
            if not is_zip(each) and (is_volume_file(each.name) or (each.is_dir() and not _holds_namesake(each))):
                named.setdefault(volume_name(each.name), []).append(each)
        self._found = named | self._found
        return True

    def __contains__(self, name: str) -> bool:
        while name not in self._found and self._search_deeper():
            pass
        return name in self._found

    def require(self, names: Iterable[str]) -> None:
        """Names all that are missing together."""
        if missing := [name for name in dict.fromkeys(names) if name not in self]:
            raise InputError(f"{self.folder} has no file for {abridged(missing)}")

    def path(self, name: str) -> Location:
        if "/" in name or "\\" in name or name == "..":
            raise InputError(f"the name {name!r} is a path, and may point outside {self.folder}. Use the file's name.")
        if name not in self:
            raise InputError(f"{self.folder} has no volume named {name}. It has: {abridged(self._found) or 'none'}.")
        if len(paths := self._found[name]) > 1:
            raise InputError(f"{paths[0]} and {paths[1]} have the same name. Keep one.")
        return paths[0]

    def read(self, name: str) -> Volume:
        return read_volume(self.path(name))


def _holds_namesake(folder: Location) -> bool:
    return any((folder / f"{folder.name}{suffix}").exists() for suffix in (".nii.gz", ".nii", ".nrrd", ".mha"))
