"""Photographs and X-rays, as volumes of depth 1 with three channels from 0 to 255."""

import contextlib
from collections.abc import Iterator

import numpy as np
from etils.epath import Path
from PIL import Image

from ctsearcher_jax.errors import InputError
from ctsearcher_jax.volume import Geometry

SUFFIXES = (".jpg", ".jpeg", ".png")


@contextlib.contextmanager
def _image(path: Path) -> Iterator[Image.Image]:
    with path.open("rb") as file:
        try:
            yield Image.open(file)  # pyright: ignore[reportArgumentType]
        except (OSError, SyntaxError, Image.DecompressionBombError) as error:
            raise InputError(f"this is not a whole JPEG or PNG image of a usable size ({error})") from None


def read_geometry(path: Path) -> Geometry:
    with _image(path) as image:
        return Geometry((*image.size, 1))


def read_voxels(path: Path) -> tuple[np.ndarray, Geometry]:
    with _image(path) as image:
        if image.mode.startswith("I"):  # Pillow would clip 16 bits to 8, and few X-rays use all 16.
            grey = np.asarray(image, np.float32)
            pixels = np.repeat(grey[..., None] * (255 / max(grey.max(), 1)), 3, axis=-1)
        else:
            pixels = np.asarray(image.convert("RGB"))
        return pixels.swapaxes(0, 1)[:, :, None], Geometry((*image.size, 1))
