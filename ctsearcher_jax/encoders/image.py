"""What encoders of photographs share: ImageNet's scaling, and one fixed input size."""

from collections.abc import Callable
from typing import Any

import jax
import numpy as np
from flax import nnx
from jaxtyping import Float
from PIL import Image

from ctsearcher_jax.encoders.base import Encoder
from ctsearcher_jax.errors import InputError
from ctsearcher_jax.models.state import for_inference
from ctsearcher_jax.runtime import WIDE_VECTORS
from ctsearcher_jax.volume import Volume

_MEAN, _STD = np.array([[0.485, 0.456, 0.406], [0.229, 0.224, 0.225]], np.float32) * 255


class ImageEncoder(Encoder):
    takes_images = True

    def __init__(self, config: Any, dtype: Any, stride: int) -> None:
        shape = config.input_shape
        if shape is None or shape[0] % stride or shape[1] % stride or shape[2] != 1:
            raise InputError(f"encoder.input_shape is {shape}, but must be two multiples of {stride}, and 1")
        self.config, self.dtype = config, dtype

    def prepare(self, volume: Volume) -> Float[np.ndarray, "x y 1 3"]:
        """Stretches the image, without keeping its aspect."""
        planes = [Image.fromarray(plane) for plane in volume.voxels[:, :, 0].T]
        resized = np.stack(
            [np.asarray(plane.resize(self.config.input_shape[:2], Image.Resampling.BICUBIC)) for plane in planes]
        )
        return (resized.T[:, :, None] - _MEAN) / _STD

    def extractor(self) -> Callable[[Volume], Float[np.ndarray, "i j k channels"]]:
        graph, variables = for_inference(self)
        encode = jax.jit(
            lambda variables, prepared: nnx.merge(graph, variables)(prepared), compiler_options=WIDE_VECTORS
        )
        return lambda volume: np.asarray(encode(variables, self.prepare(volume)))
