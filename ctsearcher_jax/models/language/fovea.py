"""The voxels right under a fixation. A nodule or a vessel is far smaller than a cell of features."""

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Float16

from ctsearcher_jax.config import DEGREE_SHARE
from ctsearcher_jax.volume import Volume

# In degrees of visual angle, on the fixated slice and a step above and below it: densest at the centre.
_ACROSS_DEG, _ALONG_DEG = (-2, -1, -0.4, 0, 0.4, 1, 2), (-0.5, 0, 0.5)
_WINDOWS_HU = np.array([(-600, 1500), (40, 400), (400, 1800), (150, 150)], np.float32)  # Level and width.
SAMPLES = len(_ACROSS_DEG) ** 2 * len(_ALONG_DEG)
FEATURES = SAMPLES * len(_WINDOWS_HU)


def foveae(volume: Volume, ras_positions_vox: Float[np.ndarray, "n 3"]) -> Float16[np.ndarray, "n samples"]:
    """Hounsfield units at the nearest voxels."""
    ras = volume.to_ras()
    grid = ras.geometry
    offsets_deg = np.stack(np.meshgrid(_ACROSS_DEG, _ACROSS_DEG, _ALONG_DEG, indexing="ij"), axis=-1).reshape(-1, 3)
    offsets_vox = offsets_deg * DEGREE_SHARE * grid.shape[0] * grid.spacing[0] / grid.spacing
    voxels = grid.nearest_voxels((ras_positions_vox[:, None] + offsets_vox).reshape(-1, 3))
    return ras.voxels[(*voxels.T, 0)].clip(-1024, 3071).astype(np.float16).reshape(-1, SAMPLES)


def windowed(hounsfield: Float[Array, "*rows samples"]) -> Float[Array, "*rows features"]:
    levels, widths = _WINDOWS_HU.T
    shown = jnp.clip(2 * (hounsfield.astype(jnp.float32)[..., None] - levels) / widths, -1, 1)
    return shown.reshape(*hounsfield.shape[:-1], FEATURES)
