"""Where a set of scanpaths looks, as a volume."""

from collections.abc import Sequence

import numpy as np
from jaxtyping import Float

from ctsearcher_jax.config import DEGREE_SHARE
from ctsearcher_jax.resample import gaussian_matrix, per_axis_product, resize, resize_planes
from ctsearcher_jax.scanpath import Scanpath
from ctsearcher_jax.volume import Volume

HEATMAP_STEP = 2.0**-15  # In its file. Whole numbers compress to a fraction of the size.
_MAX_CELLS = 96  # Per axis: three to a sigma, so a finer grid would show nothing more.


def gaze_density(scanpaths: Sequence[Scanpath]) -> Float[np.ndarray, "x y z"]:
    """Fixation counts on a coarse RAS grid, blurred by one degree and scaled to a peak of 1.

    Across slices, the blur is the same share of the depth as it is of the width.
    """
    grid = scanpaths[0].grid.ras
    cells, extent = np.minimum(grid.shape, _MAX_CELLS), grid.shape * grid.spacing
    counts = np.histogramdd(np.concatenate([each.ras_fractions for each in scanpaths]), cells, [(0, 1)] * 3)[0]
    sigmas = DEGREE_SHARE * cells * (1, extent[0] / extent[1], 1)
    density = per_axis_product(counts, list(map(gaussian_matrix, cells, sigmas)))
    return (density / max(density.max(), 1e-30)).astype(np.float32)


def heatmap(scanpaths: Sequence[Scanpath]) -> Volume:
    """`gaze_density` on the grid of the scanpaths' own volume, as it is stored."""
    grid = scanpaths[0].grid
    coarse = grid.array_from_ras(gaze_density(scanpaths))
    voxels = resize_planes(resize(coarse, (*coarse.shape[:2], grid.shape[2])), grid.shape)
    voxels /= max(voxels.max(), 1e-30)
    return Volume.on(grid, voxels, scanpaths[0].name)
