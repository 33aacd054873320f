"""A small network from one frontal X-ray to a CT, and the simulated radiographs that it learns from.

The CT's box is the X-ray's frame, so a point keeps its side and its height.
"""

import itertools

import jax
import jax.numpy as jnp
import numpy as np
from flax import nnx
from jaxtyping import Array, Float

from ctsearcher_jax.errors import InputError
from ctsearcher_jax.models.layers import Convolution, Dense, Init, doubled, normalise
from ctsearcher_jax.resample import resize, resize_planes
from ctsearcher_jax.volume import Volume

HU_RANGE = (-1000.0, 1000.0)
_WIDTHS = (32, 48, 96, 128)
_BOX_MM = 320.0


def as_cube(ct: Volume, size: int) -> Float[np.ndarray, "x y z"]:
    """In RAS, in thousands of Hounsfield units."""
    return resize_planes(ct.evened().to_ras().voxels[..., 0], (size,) * 3, lambda hu: hu.clip(*HU_RANGE)) / 1000


def radiograph(cube: Float[np.ndarray, "x y z"]) -> Float[np.ndarray, "column row"]:
    """Attenuation summed along parallel rays, with bone bright and the patient's right on the left."""
    return (cube + 1 + np.maximum(cube - 0.1, 0)).sum(axis=1)[::-1, ::-1]  # At an X-ray's energy, bone counts double.


def network_input(xray: Float[np.ndarray, "column row"], size: int) -> Float[np.ndarray, "x z"]:
    """Each pixel's rank, which no detector's tone curve changes."""
    pixels = resize(xray, (size, size))[::-1, ::-1]
    return (np.searchsorted(np.sort(pixels, axis=None), pixels) / pixels.size * 2 - 1).astype(np.float32)


class XrayToCt(nnx.Module):
    """A 2D U-Net whose output channels are depths. It corrects the mean of its training volumes."""

    def __init__(self, size: int, init: Init) -> None:
        if size % 2 ** len(_WIDTHS) or not 0 < size <= 512:
            raise InputError(f"the size is {size}, but must be a multiple of {2 ** len(_WIDTHS)}, up to 512")
        self.size, self.mean = size, nnx.Variable(np.zeros((size,) * 3, np.float32))
        self.down = nnx.List(Convolution(*widths, init, 2) for widths in itertools.pairwise((3, *_WIDTHS)))
        self.middle = Convolution(_WIDTHS[-1], _WIDTHS[-1], init, 2)
        self.whole = Dense(16 * _WIDTHS[-1], _WIDTHS[-1], init)
        outputs = (64, *_WIDTHS[1:])
        inputs = map(sum, zip(_WIDTHS, (*outputs[1:], _WIDTHS[-1]), strict=True))
        self.up = nnx.List(Convolution(*widths, init, 2) for widths in zip(inputs, outputs, strict=True))
        self.depths = Dense(outputs[0], size, init, gain=0.1)

    def __call__(self, xray: Float[Array, "x z"]) -> Float[Array, "x y z"]:
        def activated(x: Array) -> Array:
            return jax.nn.gelu(normalise(x))

        places = np.moveaxis(np.indices(xray.shape), 0, -1) * 2 / self.size - 1
        x, skips = jnp.concatenate([xray[..., None], places], axis=-1), []
        for layer in self.down:
            skips.append(activated(layer(x)))
            x = skips[-1].reshape(len(x) // 2, 2, len(x) // 2, 2, -1).mean(axis=(1, 3))
        x = activated(self.middle(x) + self.whole(resize(x, (4, 4)).ravel()))
        for layer, skip in zip(reversed(self.up), reversed(skips), strict=True):
            x = activated(layer(jnp.concatenate([skip, doubled(x, 2)], axis=-1)))
        return self.depths(x).swapaxes(1, 2) + self.mean.get_value()


def as_volume(cube: Float[np.ndarray, "x y z"], name: str) -> Volume:
    """An X-ray has no scale, so the box is nominal."""
    return Volume(np.clip(1000 * cube, *HU_RANGE).round(), np.diag([*[_BOX_MM / len(cube)] * 3, 1]), name)
