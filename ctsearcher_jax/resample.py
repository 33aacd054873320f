"""Linear resampling that keeps a grid's extent, and Gaussian smoothing, one axis at a time."""

import dataclasses
import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from jaxtyping import Float, Int, Shaped

from ctsearcher_jax.cores import map_on_cores

_CACHED_VOXELS = 2**18


@dataclasses.dataclass(frozen=True)
class Taps:
    """Each output cell along an axis as a weighted sum of a few input cells."""

    indices: Int[np.ndarray, "outputs taps"]
    weights: Float[np.ndarray, "outputs taps"]

    @classmethod
    def between(cls, input_size: int, output_size: int) -> "Taps":
        """A triangle filter, widened when shrinking so that every input cell counts."""
        if input_size == output_size:
            return cls(np.arange(output_size)[:, None], np.ones((output_size, 1), np.float32))
        centres = (np.arange(output_size) + 0.5) * input_size / output_size - 0.5
        return cls.at(centres, input_size, max(input_size / output_size, 1.0))

    @classmethod
    def at(cls, positions: Float[np.ndarray, "outputs"], input_size: int, radius: float = 1.0) -> "Taps":
        centres = positions[:, None]
        indices = np.floor(centres - radius).astype(int) + 1 + np.arange(math.ceil(2 * radius))
        weights = np.maximum(1 - np.abs(indices - centres) / radius, 0) * (indices >= 0) * (indices < input_size)
        weights /= weights.sum(axis=1, keepdims=True)
        return cls(indices.clip(0, input_size - 1), weights.astype(np.float32))

    def window(self, start: int, size: int) -> tuple[slice, "Taps"]:
        """The inputs that a stretch of the outputs needs, and the taps into that crop."""
        indices, weights = self.indices[start : start + size], self.weights[start : start + size]
        return slice(indices.min(), indices.max() + 1), Taps(indices - indices.min(), weights)

    def apply(self, array: Shaped[Any, "..."], axis: int) -> Shaped[Any, "..."]:
        """Works on NumPy and JAX arrays alike."""
        if self.indices.shape[1] == 1:
            return array
        along = (slice(None),) * axis
        across = (-1,) + (1,) * (array.ndim - axis - 1)
        taps = zip(self.indices.T, self.weights.T, strict=True)
        return sum(array[(*along, indices)] * weights.reshape(across) for indices, weights in taps)


def resize(array: Shaped[Any, "..."], shape: Sequence[int]) -> Shaped[Any, "..."]:
    """Resamples the leading axes to `shape`. Cell i of n covers the same share of the extent as before."""
    for axis, size in enumerate(shape):
        array = Taps.between(array.shape[axis], size).apply(array, axis)
    return array


def resize_planes(
    array: Float[np.ndarray, "x y z *channels"],
    shape: Sequence[int],
    before: Callable[[np.ndarray], np.ndarray] = np.asarray,
) -> Float[np.ndarray, "i j k *channels"]:
    """`resize(before(array), shape)` for a whole scan and an elementwise `before`: a few planes at a time, in cache."""
    across = [Taps.between(*sizes) for sizes in zip(array.shape, shape[:2], strict=False)]
    planes = np.empty((*shape[:2], *array.shape[2:]), np.float32, order="F")
    step = max(_CACHED_VOXELS // max(math.prod(array.shape[:2]), math.prod(shape[:2])), 1)

    def fill(first: int) -> None:
        slab = before(array[:, :, first : first + step])
        # Whole rows are gathered at a time, which a transposed copy makes possible for the second axis too.
        for taps in across:
            slab = taps.apply(np.ascontiguousarray(slab), 0).swapaxes(0, 1)
        planes[:, :, first : first + step] = slab

    map_on_cores(fill, range(0, array.shape[2], step))
    return Taps.between(array.shape[2], shape[2]).apply(planes.T, planes.ndim - 3).T


def gaussian_matrix(size: int, sigma: float) -> Float[np.ndarray, "size size"]:
    """Blurs an axis with reflected borders and a cut at 4 sigma. It is symmetric and keeps the sum."""
    radius = int(4 * sigma + 0.5)
    offsets = np.arange(-radius, radius + 1)
    kernel = np.exp(-0.5 * (offsets / sigma) ** 2)
    rows = np.arange(size)[:, None]
    columns = (rows + offsets) % (2 * size)
    matrix = np.zeros((size, size))
    np.add.at(matrix, (rows, np.minimum(columns, 2 * size - 1 - columns)), kernel / kernel.sum())
    return matrix


def per_axis_product(array: Shaped[Any, "x y z"], matrices: Sequence[Any]) -> Shaped[Any, "i j k"]:
    """Multiplies each axis of a NumPy or JAX array by its own matrix."""
    xp = array.__array_namespace__()
    for matrix in matrices:  # Each product moves the axis that it has done to the end.
        array = xp.tensordot(array, matrix, axes=([0], [1]))
    return array
