"""DICOM series and single radiographs. A series' axes are column, row, and slice by ascending position."""

import contextlib
import dataclasses
import functools
import itertools
import math
import struct
import warnings
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from jaxtyping import Float

from ctsearcher_jax.cores import map_on_cores
from ctsearcher_jax.errors import InputError, abridged, located
from ctsearcher_jax.io import images, itk
from ctsearcher_jax.io.locations import Location, entries, parent_of, size_of
from ctsearcher_jax.volume import LPS_TO_RAS, Geometry

_MAX_DEPTH = 4  # Of folders below the one given. Scanners write patient/study/series.
_EVEN_WITHIN = 0.02  # Of a step. Positions are decimal strings, and often rounded.
_PLAIN_SYNTAXES = {"ImplicitVRLittleEndian": 8, "ExplicitVRLittleEndian": 12}  # With the bytes before the pixels.


def is_dicom(path: Location) -> bool:
    with path.open("rb") as file:
        return file.read(132)[128:] == b"DICM" or path.suffix.lower() in (".dcm", ".ima")


@contextlib.contextmanager
def _opened(path: Location) -> Iterator[Any]:
    with located(path.name), path.open("rb") as file:
        try:
            yield file
        except InputError:
            raise
        except (AttributeError, EOFError, OSError, RuntimeError, TypeError, ValueError, struct.error) as error:
            cause = str(error).splitlines()[0][:100]
            raise InputError(f"the file is truncated or damaged ({cause}). Copy it again.") from None


@dataclasses.dataclass(frozen=True, eq=False)
class _Slice:
    path: Location
    series: tuple[str, int | None]  # Its UID and number.
    uid: str
    number: int | None
    size: tuple[int, int]
    # In LPS millimetres: the steps to the next column and row, and the first voxel. None for a radiograph.
    frame: Float[np.ndarray, "3 3"] | None
    header: Any
    pixels_at: int

    @classmethod
    def read(cls, path: Location) -> "_Slice | None":
        """None for a file without pixels, such as a report, and for a scout view or a clip."""
        import pydicom  # Slow to import.

        with _opened(path) as file:
            header = pydicom.dcmread(file, stop_before_pixels=True, force=True)
            if "Rows" not in header:
                kind = header.file_meta.get("MediaStorageSOPClassUID")
                if kind is None or "Image Storage" in kind.name:
                    raise EOFError("its header ends early")
                return None
            if "LOCALIZER" in (header.get("ImageType") or ()):
                return None
            if int(header.get("NumberOfFrames") or 1) > 1:
                if "SharedFunctionalGroupsSequence" not in header and "ImagePositionPatient" not in header:
                    return None  # A film clip.
                raise InputError("it has several frames in one file. Convert it to NIfTI first, as dcm2niix does.")
            frame = None
            if header.get("ImagePositionPatient") and header.get("ImageOrientationPatient"):
                directions = np.array(header.ImageOrientationPatient, float).reshape(2, 3)
                steps = directions * np.array(header.PixelSpacing, float)[::-1, None]
                frame = np.vstack([steps, np.array(header.ImagePositionPatient, float)])
            if header.get("Modality") in ("CR", "DX", "MG"):
                frame = None
            series_number, number = (header.get(tag) for tag in ("SeriesNumber", "InstanceNumber"))
            return cls(
                path,
                (str(header.get("SeriesInstanceUID")), None if series_number is None else int(series_number)),
                str(header.get("SOPInstanceUID") or path),
                None if number is None else int(number),
                (int(header.Columns), int(header.Rows)),
                frame,
                header,
                file.tell(),
            )

    def _plain_pixels(self, file: Any, lead_in: int) -> np.ndarray:
        """Uncompressed 16 bits, without parsing the header again."""
        file.seek(self.pixels_at + lead_in)
        if len(content := file.read(2 * math.prod(self.size))) < 2 * math.prod(self.size):
            raise EOFError("its pixels end early")
        stored = np.frombuffer(content, "<i2" if self.header.PixelRepresentation else "<u2").reshape(self.size[::-1])
        spare = 16 - int(self.header.BitsStored)
        return stored << spare >> spare if spare else stored

    def pixels(self) -> np.ndarray:
        """Rows by columns, rescaled, and with higher values brighter."""
        from pydicom.pixels.utils import pixel_array

        header = self.header
        with _opened(self.path) as file:
            syntax = header.file_meta.TransferSyntaxUID
            if syntax.keyword in _PLAIN_SYNTAXES and header.BitsAllocated == 16 and header.SamplesPerPixel == 1:
                stored = self._plain_pixels(file, _PLAIN_SYNTAXES[syntax.keyword])
            elif syntax.is_compressed and syntax.keyword != "RLELossless":  # SimpleITK fails on some valid RLE.
                return itk.read_dicom_pixels(self.path)
            else:
                stored = pixel_array(file)
            pixels = stored * np.float32(header.get("RescaleSlope") or 1)
            pixels += np.float32(header.get("RescaleIntercept") or 0)
            return pixels.max() - pixels if header.get("PhotometricInterpretation") == "MONOCHROME1" else pixels


def _refuse_gaps(slices: Sequence[_Slice], steps_mm: Float[np.ndarray, "steps"]) -> None:
    """A long step is a missing slice if the instance numbers jump there too, or cannot tell."""
    jumps = np.abs(np.diff([each.number or 0 for each in slices]))
    padded = np.pad(steps_mm, 1, constant_values=np.inf)
    is_long = steps_mm > 1.5 * np.minimum(padded[:-2], padded[2:])
    for index in np.flatnonzero(is_long & ((jumps > jumps.min()) | (jumps.max() == 0))).tolist():
        below, above = slices[index : index + 2]
        raise InputError(
            f"a slice is missing between instances {below.number} and {above.number} ({below.path.name} and "
            f"{above.path.name}), which are {steps_mm[index]:.4g} mm apart. Copy the whole series."
        )


@dataclasses.dataclass(frozen=True, eq=False)
class Series:
    _unordered: Sequence[_Slice]

    @property
    def number(self) -> int | None:
        return self._unordered[0].series[1]

    def __len__(self) -> int:
        return len(self._unordered)

    def __str__(self) -> str:
        return f"series {self.number} ({len(self)} slices, such as {self._unordered[0].path.name})"

    @functools.cached_property
    def _placed(self) -> tuple[list[_Slice], Geometry]:
        first, frames = self._unordered[0], np.array([each.frame for each in self._unordered])
        for each, frame in zip(self._unordered, frames, strict=True):
            if each.size != first.size or np.abs(frame[:2] - frames[0, :2]).max() > 1e-3:
                raise InputError(
                    f"{first.path.name} and {each.path.name} differ in size, spacing or orientation, "
                    "so they are not one volume. Give each a folder of its own."
                )
        normal = np.cross(*frames[0, :2])
        normal /= np.linalg.norm(normal) or 1
        order = np.argsort(frames[:, 2] @ normal, kind="stable")
        slices, origins = [self._unordered[index] for index in order], frames[order, 2]
        step, offsets = normal * float(first.header.get("SliceThickness") or 1), None
        if len(slices) > 1:
            steps_mm = np.diff(origins @ normal)
            if steps_mm.min() < 1e-3:
                twins = " and ".join(each.path.name for each in slices[int(steps_mm.argmin()) :][:2])
                raise InputError(f"{twins} lie at one position, as in a 4D series. Give each phase its own folder.")
            _refuse_gaps(slices, steps_mm)
            # With a tilted gantry this is not along the normal, and the affine has a shear.
            step = (origins[-1] - origins[0]) / (len(slices) - 1)
            levels = (origins - origins[0]) @ normal / (step @ normal)
            strays = np.linalg.norm(origins[0] + levels[:, None] * step - origins, axis=1)
            if strays.max() > 0.5 * np.linalg.norm(frames[0, 0]):
                raise InputError(f"{slices[strays.argmax()].path.name} lies {strays.max():.3g} mm off the others' line")
            offsets = levels - np.arange(len(slices))
            offsets = offsets if np.abs(offsets).max() > _EVEN_WITHIN else None
        affine = np.eye(4)
        affine[:3] = np.column_stack([*frames[0, :2], step, origins[0]])
        return slices, Geometry((*first.size, len(slices)), LPS_TO_RAS @ affine, offsets)

    @property
    def geometry(self) -> Geometry:
        return self._placed[1]

    @property
    def instance_numbers(self) -> list[int | None]:
        """Of each slice in turn."""
        return [each.number for each in self._placed[0]]

    def pixels(self, index: int) -> Float[np.ndarray, "rows columns"]:
        return self._placed[0][index].pixels()

    def voxels(self) -> Float[np.ndarray, "x y z"]:
        slices, geometry = self._placed
        voxels = np.empty(geometry.shape[::-1], np.float32)

        def read(index: int) -> None:
            pixels = slices[index].pixels()
            if pixels.shape != voxels.shape[1:]:
                raise InputError(f"{slices[index].path.name} is a colour picture, not a CT slice")
            voxels[index] = pixels

        with warnings.catch_warnings(action="ignore"):  # pydicom warns of a short file, and we then refuse it.
            map_on_cores(read, range(len(slices)))
        return voxels.T


def _files(folder: Location, depth: int) -> Iterator[Location]:
    for each in entries(folder):
        if not each.is_dir():
            yield each
        elif depth:
            yield from _files(each, depth - 1)


def _ending(path: Location) -> str:
    return path.suffix if path.suffix[1:].isalpha() else ""  # Many files are named by their UID.


def find_series(folder: Location, depth: int = _MAX_DEPTH) -> list[Series]:
    """Files that are no slice of a volume are passed over, and so are second copies of a slice."""
    kinds = {path: is_dicom(path) for path in _files(folder, depth)}
    endings = {_ending(path) for path, found in kinds.items() if found}
    for path in (
        path for path, found in kinds.items() if not found and _ending(path) in endings and size_of(path) < 132
    ):
        raise InputError(f"{path.name} is empty, and may be a slice whose copy failed. Copy it again, or remove it.")
    with warnings.catch_warnings(action="ignore"):
        headers = [_Slice.read(path) for path, found in kinds.items() if found]
    distinct = {(each.uid, each.frame.tobytes()): each for each in headers if each and each.frame is not None}
    slices = sorted(distinct.values(), key=lambda each: (each.series[1] or 0, each.series[0]))
    return [Series(list(group)) for _, group in itertools.groupby(slices, lambda each: each.series)]


def _open(path: Location) -> Series | _Slice:
    if path.is_dir() or path.suffix.lower() == ".zip":
        found = find_series(path)
        if len(found) > 1:
            raise InputError(
                f"it holds {len(found)} series: {abridged(found)}. "
                "Name a file of the one you want, or give each its own folder."
            )
        if not found:
            raise InputError("it holds no DICOM series. A volume is such a folder, or a NIfTI, NRRD or MetaImage file.")
        return found[0]
    if (single := _Slice.read(path)) is None:
        raise InputError("this DICOM file is neither a slice of a volume nor a radiograph")
    if single.frame is None:
        return single
    return next(each for each in find_series(parent_of(path), 0) if each._unordered[0].series == single.series)


def read_geometry(path: Location) -> Geometry:
    opened = _open(path)
    return opened.geometry if isinstance(opened, Series) else Geometry((*opened.size, 1))


def read_voxels(path: Location) -> tuple[np.ndarray, Geometry]:
    opened = _open(path)
    if isinstance(opened, Series):
        return opened.voxels(), opened.geometry
    geometry = Geometry((*opened.size, 1))
    return images.as_voxels(opened.pixels(), stretch=True), geometry
