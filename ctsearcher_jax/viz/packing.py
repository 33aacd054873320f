"""Slices as text that a page can hold, each on its own so that the browser unpacks only what it shows.

static/slices.js is the other half of the format.
"""

import base64
import dataclasses
import zlib

import numpy as np
from jaxtyping import Float, Shaped

from ctsearcher_jax.cores import map_on_cores
from ctsearcher_jax.resample import resize

_MAX_SIDE = 2048  # The largest 3D texture that common graphics cards take.
_MAX_LEVEL = 2**15 - 1
# Rounding to 20 HU adds 4% to a noise of 20 HU. Beyond that, fewer pixels do less harm.
_STEPS = (1, 2, 3, 4, 6, 8, 10, 12, 16, 20)
_MAX_HALVINGS = 3
_SLICES_SAMPLED = 8
_ESTIMATE_MARGIN = 1.02


@dataclasses.dataclass(frozen=True)
class Packing:
    """Slices are resized to `rows` by `columns`, and a value is `offset` plus a whole number of `step`s."""

    rows: int
    columns: int
    channels: int = 1
    step: float = 1.0
    offset: float = 0.0

    def pack_slice(self, plane: Shaped[np.ndarray, "rows columns channels"]) -> str:
        """Deflates each level's difference from the mean of its left and upper neighbours."""
        plane = resize(plane, (self.rows, self.columns))
        levels = np.rint((plane - self.offset) / self.step).astype(np.int32).transpose(2, 0, 1)
        padded = np.pad(levels.reshape(-1, self.columns), ((1, 0), (1, 0)))
        residuals = padded[1:, 1:] - ((padded[1:, :-1] + padded[:-1, 1:]) >> 1)
        folded = ((residuals << 1) ^ (residuals >> 31)).astype("<u2", order="C")  # Small either side of 0 stays small.
        deflater = zlib.compressobj(strategy=zlib.Z_RLE)  # Noise has no repeats worth a search.
        low_then_high_bytes = folded.view(np.uint8).reshape(-1, 2).T.tobytes()
        return base64.b64encode(deflater.compress(low_then_high_bytes) + deflater.flush()).decode()

    def pack(self, planes: Shaped[np.ndarray, "slices rows columns channels"]) -> list[str]:
        return map_on_cores(self.pack_slice, planes)


def finest_step(value_range: tuple[float, float]) -> float:
    """1 for Hounsfield units and bytes. Other values get as many levels as a CT has."""
    span = value_range[1] - value_range[0]
    return 1.0 if span == 0 or 50 <= span < _MAX_LEVEL - _STEPS[-1] else span / 4096


def pack_within(
    planes: Float[np.ndarray, "slices rows columns channels"], value_range: tuple[float, float], max_bytes: float
) -> tuple[Packing, list[str]]:
    """The most faithful packing that fits, or else the coarsest. No slice is ever left out."""
    count, rows, columns, channels = planes.shape
    scale, finest = min(_MAX_SIDE / max(rows, columns), 1), finest_step(value_range)
    *candidates, coarsest = (
        Packing(
            max(round(rows * scale / 2**halvings), 1),
            max(round(columns * scale / 2**halvings), 1),
            channels,
            step * finest,
            value_range[0] // (step * finest) * step * finest,
        )
        for halvings in range(_MAX_HALVINGS + 1)
        for step in _STEPS
    )
    sampled = min(count, _SLICES_SAMPLED)
    sample = planes[((np.arange(sampled) + 0.5) * count / sampled).astype(int)]
    for packing in candidates:
        if sum(map(len, packing.pack(sample))) * count / sampled * _ESTIMATE_MARGIN <= max_bytes:
            packed = packing.pack(planes)
            if sum(len(each) + len('"", ') for each in packed) <= max_bytes:
                return packing, packed
    return coarsest, coarsest.pack(planes)
