"""Photographs and X-rays, as volumes of depth 1 with three channels from 0 to 255."""

import contextlib
from collections.abc import Iterator

import numpy as np
from PIL import Image

from ctsearcher_jax.errors import InputError
from ctsearcher_jax.io.locations import Location
from ctsearcher_jax.volume import Geometry, Volume

SUFFIXES = (".jpg", ".jpeg", ".png")


@contextlib.contextmanager
def _image(path: Location) -> Iterator[Image.Image]:
    with path.open("rb") as file:
        try:
            yield Image.open(file)  # pyright: ignore[reportArgumentType]
        except (OSError, SyntaxError, Image.DecompressionBombError) as error:
            raise InputError(f"this is not a whole JPEG or PNG image of a usable size ({error})") from None


def read_geometry(path: Location) -> Geometry:
    with _image(path) as image:
        return Geometry((*image.size, 1))


def as_voxels(pixels: np.ndarray, stretch: bool) -> np.ndarray:
    """From rows by columns, grey or RGB. Few X-rays use all of their 16 bits, so `stretch` scales by the highest."""
    if stretch:
        pixels = pixels.astype(np.float32) - min(float(pixels.min()), 0)
        pixels *= 255 / max(float(pixels.max()), 1)
    return np.broadcast_to(np.atleast_3d(pixels), (*pixels.shape[:2], 3)).swapaxes(0, 1)[:, :, None]


def as_picture(image: Volume) -> Image.Image:
    return Image.fromarray(image.voxels[:, :, 0].swapaxes(0, 1).astype(np.uint8))


def read_voxels(path: Location) -> tuple[np.ndarray, Geometry]:
    with _image(path) as image:
        is_deep = image.mode.startswith("I")  # Pillow would clip 16 bits to 8.
        return as_voxels(np.asarray(image if is_deep else image.convert("RGB")), is_deep), Geometry((*image.size, 1))
