"""NIfTI-1 and NIfTI-2 files."""

import contextlib
import math
import zipfile
import zlib
from collections.abc import Iterator
from typing import Any

import nibabel
import numpy as np
from etils.epath import Path
from isal import igzip, isal_zlib
from nibabel.spatialimages import HeaderDataError
from nibabel.wrapstruct import WrapStructError

from ctsearcher_jax.errors import InputError
from ctsearcher_jax.files import PathLike, atomic
from ctsearcher_jax.io.locations import Location, size_of
from ctsearcher_jax.volume import Geometry, Volume

_DAMAGE: tuple[Any, ...] = (
    EOFError,
    OSError,
    isal_zlib.error,
    zlib.error,
    zipfile.BadZipFile,
    HeaderDataError,
    WrapStructError,
)
_MAX_GZIP_RATIO = 1032
_SLAB_VOXELS = 2**19
_MM_PER_UNIT = {"meter": 1000.0, "micron": 0.001}


@contextlib.contextmanager
def _open(path: Location, mode: str) -> Iterator[Any]:
    with path.open(mode) as file:  # pyright: ignore[reportCallIssue, reportArgumentType]
        if path.suffix.lower() == ".gz":
            with igzip.IGzipFile("", mode, compresslevel=1, fileobj=file, mtime=0) as unzipped:
                yield unzipped
        else:
            yield file


@contextlib.contextmanager
def _image(path: Location) -> Iterator[tuple[Any, Any]]:
    """The image with only its header read, and the stream that it reads from."""
    with _open(path, "rb") as stream:
        try:
            start = stream.read(540)
            stream.seek(0)
            kinds = [nibabel.Nifti1Image, nibabel.Nifti2Image]
            kind = next((kind for kind in kinds if kind.header_class.may_contain_header(start)), None)
            if kind is None:
                raise InputError("this is not a NIfTI, DICOM, NRRD or MetaImage file")
            yield kind.from_file_map(kind.make_file_map({"image": stream}), mmap=False), stream
        except _DAMAGE as error:
            cause = str(error).splitlines()[0]
            raise InputError(f"the file is truncated or damaged ({cause}). Copy it again.") from None


def _geometry(image: Any) -> Geometry:
    if any(size != 1 for size in image.shape[3:]):
        raise InputError(f"it has shape {image.shape}, but a volume has three axes. Save each one separately.")
    if not (image.header["sform_code"] or image.header["qform_code"]):
        raise InputError("it has no orientation (sform and qform are unset). Save it with its affine.")
    scale = _MM_PER_UNIT.get(image.header.get_xyzt_units()[0], 1.0)
    return Geometry((*image.shape, 1, 1)[:3], np.diag([scale, scale, scale, 1]) @ image.affine)


def read_geometry(path: Location) -> Geometry:
    with _image(path) as (image, _):
        return _geometry(image)


def read_voxels(path: Location) -> tuple[np.ndarray, Geometry]:
    with _image(path) as (image, stream):
        geometry = _geometry(image)
        if image.get_data_dtype().kind not in "iuf":
            raise InputError(f"its voxels are of type {image.get_data_dtype()}, not real numbers")
        claimed = math.prod(geometry.shape) * image.get_data_dtype().itemsize
        if claimed > size_of(path) * (_MAX_GZIP_RATIO if path.suffix.lower() == ".gz" else 1):
            raise EOFError(f"its header claims {claimed:,} bytes of voxels")
        voxels, stored = np.empty(geometry.shape, np.float32, order="F"), image.dataobj.reshape(geometry.shape)
        step = max(_SLAB_VOXELS // math.prod(geometry.shape[:2]), 1)
        for first in range(0, geometry.shape[2], step):  # So that the stored voxels are never held whole.
            try:
                voxels[:, :, first : first + step] = stored[:, :, first : first + step]
            except ValueError:
                raise EOFError(f"it ends before slice {min(first + step, geometry.shape[2]) - 1}") from None
        stream.read(1)  # gzip compares its checksum only on reaching the end.
    return voxels, geometry


def _is_int16(plane: np.ndarray) -> bool:
    with np.errstate(invalid="ignore"):
        return np.array_equal(plane.astype(np.int16), plane)


def write_volume(path: PathLike, volume: Volume, dtype: Any = np.float32, step: float | None = None) -> None:
    """NIfTI cannot hold uneven slices, so they are resampled to `geometry.even`.

    Without a `dtype`, it is int16 if that loses nothing, and otherwise float32. With a `step`, values are rounded
    to multiples of it, and the file's slope restores them.
    """
    volume = volume.evened()
    planes = volume.voxels.T[0]
    dtype = dtype or (np.int16 if all(map(_is_int16, planes)) else np.float32)
    image = nibabel.Nifti1Image(np.broadcast_to(np.zeros((), dtype), volume.geometry.shape), volume.affine)
    image.header.set_xyzt_units("mm")
    image.header.set_slope_inter(step or 1, 0)

    def encoded(plane: np.ndarray) -> bytes:
        return (plane if step is None else np.rint(plane / step)).astype(dtype).tobytes()

    # A plane at a time, where nibabel would want a whole converted copy.
    with atomic(Path(path)) as partial, _open(partial, "wb") as stream:
        image.header.write_to(stream)
        for plane in planes:
            stream.write(encoded(plane))
