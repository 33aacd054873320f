"""What the rest of the code knows of an encoder."""

import abc
from collections.abc import Callable, Mapping
from typing import Any, ClassVar

import numpy as np
from flax import nnx
from jaxtyping import Array, Float

from ctsearcher_jax.config import EncoderConfig
from ctsearcher_jax.errors import InputError
from ctsearcher_jax.models.base import Signature
from ctsearcher_jax.volume import Volume


class Encoder(nnx.Module):
    """Turns a RAS volume into a grid of features whose cells divide its extent evenly.

    Subclasses take (config, init).
    """

    config_type: ClassVar[type[EncoderConfig]]
    hub_file: ClassVar[str] = "model.safetensors"
    takes_images: ClassVar[bool] = False
    config: Any
    channels: int
    dtype: Any

    def signature(self, readers: tuple[str, ...] = ()) -> Signature:
        return Signature(self.config.grid, self.channels, readers, of_images=self.takes_images)

    def fine_extractor(self) -> Callable[[Volume], Float[np.ndarray, "i j k channels"]]:
        """Like `extractor`, for an encoder whose signature has a fine grid."""
        raise InputError(f"the {self.config.name} encoder has no fine features")

    @classmethod
    @abc.abstractmethod
    def pretrained(cls, config: Any, tensors: Mapping[str, np.ndarray], dtype: Any) -> "Encoder":
        """Builds the encoder from a published checkpoint's tensors, all of which must fit."""

    @abc.abstractmethod
    def prepare(self, volume: Volume) -> Float[np.ndarray, "x y z input_channels"]:
        """The volume at `config.input_shape`, scaled as the network expects."""

    @abc.abstractmethod
    def __call__(self, prepared: Float[Array, "x y z input_channels"]) -> Float[Array, "i j k channels"]:
        """The features at their native resolution, differentiably."""

    @abc.abstractmethod
    def extractor(self) -> Callable[[Volume], Float[np.ndarray, "i j k channels"]]:
        """A compiled function from a volume of any size to its features at their native resolution."""
