"""Where readers look without regard to the image: the baseline of the information gain."""

import dataclasses
import itertools
from collections.abc import Iterator, Sequence

import numpy as np
from jaxtyping import Float, Int

from ctsearcher_jax.models.voxel_maps import bin_of_voxel, first_voxel_of
from ctsearcher_jax.resample import gaussian_matrix, per_axis_product
from ctsearcher_jax.scanpath import Scanpath
from ctsearcher_jax.volume import Geometry

_REFINEMENT = 2  # The prior's cells per bin, along an axis.
_BANDWIDTHS = (0.3, 0.5, 0.7, 1, 1.4, 2, 2.8, 4, 5.6, 8)  # In the prior's cells.
_UNIFORM_SHARES = (1e-4, 1e-3, 1e-2, 0.1)


def likelihood_bins(geometry: Geometry) -> tuple[int, int, int]:
    """The grid that densities are compared on, whatever grid a model uses."""
    return (32, 24, 1) if geometry.shape[2] == 1 else (16, 16, 16)


def _bins_of(scanpath: Scanpath, bins: Sequence[int]) -> Int[np.ndarray, "n 3"]:
    grid = scanpath.grid.ras
    return bin_of_voxel(grid.nearest_voxels(scanpath.ras_positions_vox), np.array(grid.shape), np.array(bins))


def _overlaps(edges: Float[np.ndarray, "edges"], cells: int) -> Float[np.ndarray, "intervals cells"]:
    """The share of each equal cell of [0, 1] that lies in each interval."""
    return np.diff(np.clip(edges[:, None] * cells - np.arange(cells), 0, 1), axis=0)


@dataclasses.dataclass(frozen=True, eq=False)
class SpatialPrior:
    """A density over fractions of a volume's RAS extent, constant within each cell."""

    masses: Float[np.ndarray, "x y z"]
    bins: tuple[int, int, int]

    @classmethod
    def uniform(cls, bins: tuple[int, int, int]) -> "SpatialPrior":
        return cls(np.ones((1, 1, 1)), bins)

    @classmethod
    def fit(cls, train: Sequence[Scanpath], validation: Sequence[Scanpath]) -> "SpatialPrior":
        """Smooths the training fixations, in and across slices, as far as makes the validation set likeliest."""
        bins = likelihood_bins(train[0].grid)
        cells = [count * _REFINEMENT if count > 1 else 1 for count in bins]
        counts = np.histogramdd(np.concatenate([each.ras_fractions for each in train]), cells, [(0, 1)] * 3)[0]
        visited = tuple(np.concatenate([_bins_of(each, bins) for each in validation]).T)
        to_bins = [_overlaps(np.linspace(0, 1, count + 1), size) for count, size in zip(bins, cells, strict=True)]

        def candidates() -> Iterator[np.ndarray]:
            for xy, z in itertools.product(_BANDWIDTHS, _BANDWIDTHS if bins[2] > 1 else [1]):
                smoothed = per_axis_product(counts / counts.sum(), list(map(gaussian_matrix, cells, (xy, xy, z))))
                yield from ((1 - share) * smoothed + share / smoothed.size for share in _UNIFORM_SHARES)

        return cls(max(candidates(), key=lambda masses: np.log(per_axis_product(masses, to_bins)[visited]).sum()), bins)

    def bin_log_probs(self, scanpath: Scanpath) -> Float[np.ndarray, "n"]:
        """A bin holds whole voxels, as it does for a model, so bins can differ in size."""
        matrices = []
        for size, count, cells in zip(scanpath.grid.ras.shape, self.bins, self.masses.shape, strict=True):
            matrices.append(_overlaps(first_voxel_of(np.arange(count + 1), size, count) / size, cells))
        return np.log(per_axis_product(self.masses, matrices)[tuple(_bins_of(scanpath, self.bins).T)])

    def sample_fractions(self, count: int, rng: np.random.Generator) -> Float[np.ndarray, "n 3"]:
        chosen = rng.choice(self.masses.size, count, p=self.masses.ravel() / self.masses.sum())
        return (
            np.column_stack(np.unravel_index(chosen, self.masses.shape)) + rng.random((count, 3))
        ) / self.masses.shape

    @property
    def centre(self) -> Float[np.ndarray, "3"]:
        cells = np.indices(self.masses.shape).reshape(3, -1)
        return (cells @ self.masses.ravel() + 0.5) / self.masses.shape
