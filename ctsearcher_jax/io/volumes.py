"""One entrance for every volume format."""

import types

from etils.epath import Path

from ctsearcher_jax.errors import InputError, located
from ctsearcher_jax.files import PathLike
from ctsearcher_jax.io import images, nifti
from ctsearcher_jax.io.names import volume_name
from ctsearcher_jax.volume import Geometry, Volume


def _format_of(path: Path) -> types.ModuleType:
    if not path.exists() or path.is_dir():
        raise InputError("there is no such file. A volume is a NIfTI file, and an image a JPEG or PNG.")
    return images if path.suffix.lower() in images.SUFFIXES else nifti


def read_geometry(path: PathLike) -> Geometry:
    """Reads the header alone."""
    with located(path):
        return _format_of(Path(path)).read_geometry(Path(path))


def read_volume(path: PathLike) -> Volume:
    """Reads a volume as it is stored, with its slope and intercept applied."""
    path = Path(path)
    with located(path):
        voxels, geometry = _format_of(path).read_voxels(path)
        return Volume(voxels, geometry.affine, volume_name(path.name))
