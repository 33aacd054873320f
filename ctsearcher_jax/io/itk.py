"""NRRD and MetaImage files, and compressed DICOM pixels, through SimpleITK."""

import contextlib
from collections.abc import Iterator
from typing import Any

import numpy as np

from ctsearcher_jax.errors import InputError
from ctsearcher_jax.io.locations import Location, on_disk
from ctsearcher_jax.volume import LPS_TO_RAS, Geometry

SUFFIXES = (".nrrd", ".nhdr", ".mha", ".mhd")


@contextlib.contextmanager
def _reader(path: Location, kind: str = "") -> Iterator[Any]:
    import SimpleITK  # Slow to import.

    SimpleITK.ProcessObject.SetGlobalWarningDisplay(False)
    with on_disk(path) as name:
        reader = SimpleITK.ImageFileReader()
        reader.SetFileName(name)
        reader.SetImageIO(kind)
        try:
            yield reader
        except RuntimeError as error:
            cause = str(error).strip().splitlines()[-1][-120:]
            raise InputError(f"the file is truncated or damaged ({cause}). Copy it again.") from None


def _array(reader: Any) -> np.ndarray:
    import SimpleITK

    return SimpleITK.GetArrayFromImage(reader.Execute())


def _geometry(reader: Any) -> Geometry:
    reader.ReadImageInformation()
    size, dimensions = reader.GetSize(), reader.GetDimension()
    if dimensions < 3 or any(each != 1 for each in (*size[3:], reader.GetNumberOfComponents())):
        shape = (*size, reader.GetNumberOfComponents())
        raise InputError(f"it has shape {shape} with its channels, but a volume has three axes. Save each separately.")
    if reader.GetFileName().lower().endswith(SUFFIXES[:2]) and not reader.HasMetaDataKey("NRRD_space"):
        raise InputError("it has no orientation (the header names no space). Save it with its space directions.")
    affine = np.eye(4)
    affine[:3, :3] = np.reshape(reader.GetDirection(), (dimensions, -1))[:3, :3] * reader.GetSpacing()[:3]
    affine[:3, 3] = reader.GetOrigin()[:3]
    return Geometry(size[:3], LPS_TO_RAS @ affine)


def read_geometry(path: Location) -> Geometry:
    with _reader(path) as reader:
        return _geometry(reader)


def read_voxels(path: Location) -> tuple[np.ndarray, Geometry]:
    with _reader(path) as reader:
        geometry = _geometry(reader)
        return _array(reader).reshape(geometry.shape[::-1]).T, geometry


def read_dicom_pixels(path: Location) -> np.ndarray:
    """Rows by columns, rescaled, and with higher values brighter."""
    with _reader(path, "GDCMImageIO") as reader:
        return _array(reader)[0]
