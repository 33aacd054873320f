"""Gaze over slices for many volumes at a glance, to check flips and the index base by eye."""

import io
from collections.abc import Sequence

import numpy as np
from PIL import Image, ImageDraw

from ctsearcher_jax.scanpath import Scanpath
from ctsearcher_jax.volume import Volume

_TILE, _LABEL, _SLICES = 224, 16, 6
_WINDOW_HU = (-1000, 400)


def _tile(plane: np.ndarray, shares: np.ndarray, label: str) -> Image.Image:
    """Both axes of the RAS plane are turned round, as radiologists see them."""
    low, high = np.clip([plane.min(), plane.max()], *_WINDOW_HU)
    grey = np.clip((plane[::-1, ::-1].T - low) / max(high - low, 1e-9), 0, 1) * 255
    tile = Image.fromarray(grey.astype(np.uint8)).resize((_TILE, _TILE)).convert("RGB")
    pen = ImageDraw.Draw(tile)
    for centre in (1 - shares) * _TILE:
        pen.circle(tuple(centre), 3, outline="#ff3b30", width=2)
    pen.text((3, 2), label, fill="yellow")
    pen.text((3, _TILE // 2), "R", fill="yellow")
    return tile


def strip(volume: Volume, scanpaths: Sequence[Scanpath]) -> Image.Image:
    """A coronal view with all fixations, then the most fixated axial slices with theirs, from the top down."""
    ras, shares = volume.to_ras(), np.concatenate([each.ras_fractions for each in scanpaths])
    levels = ras.geometry.nearest_voxels(shares * ras.geometry.shape - 0.5)[:, 2]
    visited, visits = np.unique(levels, return_counts=True)
    tiles = [_tile(ras.voxels[:, ras.geometry.shape[1] // 2, :, 0], shares[:, ::2], "coronal")]
    for part in np.array_split(np.arange(len(visited)), min(_SLICES, len(visited)))[::-1]:
        level = int(visited[part[visits[part].argmax()]])
        label = f"slice {volume.geometry.stored_slice(level)}"
        tiles.append(_tile(ras.voxels[:, :, level, 0], shares[levels == level, :2], label))
    picture = Image.new("RGB", ((1 + _SLICES) * _TILE, _LABEL + _TILE))
    ImageDraw.Draw(picture).text((3, 2), f"{volume.name}  {volume.geometry}", fill="white")
    for index, tile in enumerate(tiles):
        picture.paste(tile, (index * _TILE, _LABEL))
    return picture


def sheet(strips: Sequence[Image.Image]) -> bytes:
    buffer = io.BytesIO()
    Image.fromarray(np.concatenate([np.asarray(each) for each in strips])).save(buffer, "JPEG", quality=85)
    return buffer.getvalue()
