"""Voxels, and where they lie in the patient."""

import dataclasses
import functools
import math
from collections.abc import Sequence

import numpy as np
from jaxtyping import Bool, Float, Int, Shaped
from nibabel import affines, orientations

from ctsearcher_jax import files
from ctsearcher_jax.errors import InputError
from ctsearcher_jax.resample import Taps

MAX_VOXELS = 2**31
LPS_TO_RAS = np.diag([-1.0, -1.0, 1.0, 1.0])
_MAX_REFINEMENT = 8  # Of the mean step, when uneven slices are resampled.


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class Geometry:
    """A voxel grid. Positions index its axes from 0, and whole numbers are voxel centres.

    `affine` maps positions to RAS millimetres. An image has none, and is never reoriented. Where a series'
    steps are uneven, the affine has their mean, and slice i lies where the affine puts i + `slice_offsets[i]`.
    """

    shape: tuple[int, ...]
    affine: Float[np.ndarray, "4 4"] | None = None
    slice_offsets: Float[np.ndarray, "slices"] | None = None
    slice_axis: int = 2

    def __post_init__(self) -> None:
        if np.shape(self.shape) != (3,) or any(size < 1 or size % 1 for size in self.shape):
            raise InputError(f"a shape is three positive whole numbers (an image has depth 1), not {self.shape}")
        object.__setattr__(self, "shape", tuple(int(size) for size in self.shape))
        if math.prod(self.shape) > MAX_VOXELS:
            raise InputError(f"a volume of shape {self.shape} is over the limit of 2^31 voxels")
        if self.affine is not None:
            affine = np.array(self.affine, np.float64)
            if affine.shape != (4, 4) or not np.isfinite(affine).all() or np.linalg.det(affine[:3, :3]) == 0:
                raise InputError(f"the affine must be an invertible 4 x 4 matrix, not {affine.tolist()}")
            affine.flags.writeable = False
            object.__setattr__(self, "affine", affine)
        if self.slice_offsets is not None:
            object.__setattr__(self, "slice_offsets", np.array(self.slice_offsets, np.float64))

    @classmethod
    def from_spacing(cls, shape: Sequence[int], spacing_mm: Sequence[float] | None) -> "Geometry":
        """A grid whose axes are taken to run right, anterior and superior."""
        if spacing_mm is None:
            return cls(tuple(shape))
        if np.shape(spacing_mm) != (3,) or not all(0 < step < math.inf for step in spacing_mm):
            raise InputError(f"a spacing is three positive numbers of millimetres, not {spacing_mm}")
        return cls(tuple(shape), np.diag([*spacing_mm, 1.0]))

    def __repr__(self) -> str:
        shape = "x".join(map(str, self.shape))
        if self.affine is None:
            return f"Geometry({shape})"
        spacing = "x".join(f"{step:.3g}" for step in self.spacing)
        return f"Geometry({shape}, {spacing} mm, {''.join(map(str, orientations.aff2axcodes(self.affine)))})"

    def matches(self, other: "Geometry") -> bool:
        if self is other:
            return True
        if self.affine is None or other.affine is None:
            return self.shape == other.shape and self.affine is other.affine
        offsets = [0 if each.slice_offsets is None else each.slice_offsets for each in (self, other)]
        return (
            self.shape == other.shape
            and np.allclose(self.affine, other.affine, atol=1e-3)
            and np.allclose(*offsets, atol=1e-3)
        )

    @functools.cached_property
    def spacing(self) -> Float[np.ndarray, "3"]:
        """Millimetres per voxel, or ones without an affine."""
        return np.ones(3) if self.affine is None else affines.voxel_sizes(self.affine)

    @functools.cached_property
    def diagonal(self) -> float:
        """From corner to corner, in the unit of `spacing`. Depth 1 counts as flat."""
        sizes = np.array(self.shape)
        return float(np.linalg.norm(sizes * self.spacing * (sizes > 1))) or 1.0

    @functools.cached_property
    def _orientation(self) -> Float[np.ndarray, "3 2"]:
        return orientations.io_orientation(np.eye(4) if self.affine is None else self.affine)

    @functools.cached_property
    def _ras_axes(self) -> Int[np.ndarray, "3"]:
        """For each stored axis, the RAS axis that it runs along."""
        return self._orientation[:, 0].astype(int)

    @functools.cached_property
    def _flipped(self) -> Bool[np.ndarray, "3"]:
        return self._orientation[:, 1] < 0

    @functools.cached_property
    def ras(self) -> "Geometry":
        """The same voxels with their axes reordered and flipped to run right, anterior and superior."""
        if self.affine is None or (self._ras_axes.tolist() == [0, 1, 2] and not self._flipped.any()):
            return self
        shape = tuple(np.array(self.shape)[np.argsort(self._ras_axes)])
        offsets = self.slice_offsets
        return Geometry(
            shape,
            self.affine @ orientations.inv_ornt_aff(self._orientation, self.shape),
            -offsets[::-1] if offsets is not None and self._flipped[self.slice_axis] else offsets,
            2 if offsets is None else int(self._ras_axes[self.slice_axis]),
        )

    @functools.cached_property
    def even(self) -> "Geometry":
        """The same extent in even steps, as fine as the finest."""
        if self.slice_offsets is None or self.affine is None:
            return self
        shape, scales = list(self.shape), np.ones(4)
        finest = max(1 + np.diff(self.slice_offsets).min(), 1 / _MAX_REFINEMENT)
        shape[self.slice_axis] = math.ceil((len(self.slice_offsets) - 1) / finest - 1e-6) + 1
        scales[self.slice_axis] = (len(self.slice_offsets) - 1) / (shape[self.slice_axis] - 1)
        return Geometry(tuple(shape), self.affine * scales)

    def in_mean_steps(self, positions: Float[np.ndarray, "n 3"], undo: bool = False) -> Float[np.ndarray, "n 3"]:
        """Positions as the affine takes them."""
        if (offsets := self.slice_offsets) is None:
            return positions
        shifts = np.interp(positions[:, self.slice_axis], np.arange(len(offsets)) + undo * offsets, offsets)
        return positions + np.outer(-shifts if undo else shifts, np.eye(3)[self.slice_axis])

    def _mirror(self, positions: Float[np.ndarray, "n 3"]) -> Float[np.ndarray, "n 3"]:
        return np.where(self._flipped, np.subtract(self.shape, 1) - positions, positions)

    def positions_to_ras(self, positions: Float[np.ndarray, "n 3"]) -> Float[np.ndarray, "n 3"]:
        return self._mirror(positions)[:, np.argsort(self._ras_axes)]

    def positions_from_ras(self, positions: Float[np.ndarray, "n 3"]) -> Float[np.ndarray, "n 3"]:
        return self._mirror(positions[:, self._ras_axes])

    def array_to_ras(self, array: Shaped[np.ndarray, "..."]) -> Shaped[np.ndarray, "..."]:
        flipped = np.flip(array, tuple(np.flatnonzero(self._flipped).tolist()))
        return np.moveaxis(flipped, (0, 1, 2), tuple(self._ras_axes))

    def array_from_ras(self, array: Shaped[np.ndarray, "..."]) -> Shaped[np.ndarray, "..."]:
        reordered = np.moveaxis(array, tuple(self._ras_axes), (0, 1, 2))
        return np.flip(reordered, tuple(np.flatnonzero(self._flipped).tolist()))

    def positions_to_world(self, positions: Float[np.ndarray, "n 3"]) -> Float[np.ndarray, "n 3"]:
        """RAS millimetres, or the positions themselves without an affine."""
        return positions if self.affine is None else affines.apply_affine(self.affine, self.in_mean_steps(positions))

    def positions_from_world(self, world: Float[np.ndarray, "n 3"]) -> Float[np.ndarray, "n 3"]:
        if self.affine is None:
            return world
        return self.in_mean_steps(affines.apply_affine(np.linalg.inv(self.affine), world), undo=True)

    @property
    def axial_axis(self) -> int:
        """The stored axis that numbers the axial slices."""
        return int(np.argsort(self._ras_axes)[2])

    def stored_slice(self, ras_level: int) -> int:
        return round(self.positions_from_ras(np.array([[0.0, 0, ras_level]]))[0, self.axial_axis])

    def nearest_voxels(self, positions: Float[np.ndarray, "n 3"]) -> Int[np.ndarray, "n 3"]:
        return np.clip(np.floor(positions + 0.5), 0, np.subtract(self.shape, 1)).astype(np.int32)


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class Volume:
    """Voxels with their affine: Hounsfield units for a CT. A missing channel axis is added."""

    voxels: Float[np.ndarray, "x y z channels"]
    affine: Float[np.ndarray, "4 4"] | None
    name: str = ""
    geometry: Geometry = dataclasses.field(init=False)

    def __post_init__(self) -> None:
        if np.ndim(self.voxels) not in (3, 4):
            raise InputError(f"voxels need axes x, y, z and perhaps channels, not shape {np.shape(self.voxels)}")
        object.__setattr__(self, "geometry", Geometry(np.shape(self.voxels)[:3], self.affine))
        voxels = np.asarray(self.voxels, np.float32)
        voxels = voxels[..., None] if voxels.ndim == 3 else voxels.view()
        voxels.flags.writeable = False
        object.__setattr__(self, "voxels", voxels)

    @classmethod
    def on(cls, geometry: Geometry, voxels: np.ndarray, name: str = "") -> "Volume":
        """Keeps the geometry's uneven slices too."""
        volume = cls(voxels, geometry.affine, name)
        object.__setattr__(volume, "geometry", dataclasses.replace(geometry, shape=volume.geometry.shape))
        return volume

    def __repr__(self) -> str:
        return f"Volume({self.name!r}, {self.geometry})"

    def to_ras(self) -> "Volume":
        return Volume.on(self.geometry.ras, self.geometry.array_to_ras(self.voxels), self.name)

    def content_digest(self) -> str:
        """The same for equal voxels, whatever their axis order and affine."""
        return files.digest(*(np.ascontiguousarray(plane).data for plane in self.to_ras().voxels.T[0]))

    def evened(self) -> "Volume":
        """Interpolated linearly to `geometry.even`."""
        geometry, axis = self.geometry, self.geometry.slice_axis
        if geometry.even is geometry:
            return self
        levels = np.outer(np.arange(geometry.even.shape[axis]), np.eye(3)[axis])
        sources = geometry.positions_from_world(geometry.even.positions_to_world(levels))[:, axis]
        return Volume.on(geometry.even, Taps.at(sources, geometry.shape[axis]).apply(self.voxels, axis), self.name)

    def check_intensities(self, any_intensities: bool = False) -> None:
        """Refuses values that are not finite, and by default those that are plainly not Hounsfield units."""
        lowest, highest = float(self.voxels.min()), float(self.voxels.max())
        if not math.isfinite(highest - lowest):
            raise InputError("some voxels are NaN or infinite. Replace them, with -1000 for air.")
        # Air or fat is in every scan. Scanner values that lack their offset put all tissue near 1000.
        is_hounsfield = lowest <= -10 and highest - lowest >= 50 and np.mean(self.voxels[::3, ::3] > 800) < 0.2
        if self.affine is not None and not (is_hounsfield or any_intensities):
            raise InputError(
                f"values from {lowest:.4g} to {highest:.4g} do not look like Hounsfield units. To use them "
                "anyway, pass --any-intensities (in a config, data.any_intensities=True)."
            )
