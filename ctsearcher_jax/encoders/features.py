"""From a volume to the features that a model takes, and the cache that holds them."""

import dataclasses
import functools
import io
from collections.abc import Callable, Sequence

import jax.numpy as jnp
import numpy as np
from etils.epath import Path
from jaxtyping import Float, Float16

from ctsearcher_jax import files
from ctsearcher_jax.encoders.base import Encoder
from ctsearcher_jax.errors import InputError
from ctsearcher_jax.models import state
from ctsearcher_jax.resample import resize
from ctsearcher_jax.runtime import cache_compiled_programs
from ctsearcher_jax.volume import Volume

CACHE_FORMAT = 1


class FeatureExtractor:
    """A frozen encoder. It compiles on first use."""

    def __init__(self, encoder: Encoder) -> None:
        self.encoder = encoder

    @functools.cached_property
    def _extract(self) -> Callable[[Volume], np.ndarray]:
        cache_compiled_programs()
        return self.encoder.extractor()

    @functools.cached_property
    def _extract_fine(self) -> Callable[[Volume], np.ndarray]:
        cache_compiled_programs()
        return self.encoder.fine_extractor()

    def fine(self, volume: Volume) -> Float16[np.ndarray, "x y z channels"]:
        return resize(self._extract_fine(volume.to_ras()), self.encoder.config.fine_grid).astype(np.float16)

    def inputs(self, names: Sequence[str], volume: Volume) -> dict[str, np.ndarray]:
        """A model's named inputs."""
        return {name: {"features": self, "fine_features": self.fine}[name](volume) for name in names}

    def native(self, volume: Volume) -> Float[np.ndarray, "i j k channels"]:
        """In RAS, with as many cells as the encoder gives."""
        if (volume.affine is None) != self.encoder.takes_images:
            kinds = ("an image", "CT volumes") if volume.affine is None else ("a volume", "images")
            raise InputError(f"this is {kinds[0]}, but the {self.encoder.config.name} encoder takes {kinds[1]}")
        return self._extract(volume.to_ras())

    def on_grid(self, volume: Volume) -> Float[np.ndarray, "x y z channels"]:
        return resize(self.native(volume), self.encoder.config.grid)

    def __call__(self, volume: Volume) -> Float16[np.ndarray, "x y z channels"]:
        """Rounded as the cache stores them, so that a model sees the same in training and in use."""
        return self.on_grid(volume).astype(np.float16)


def write_array(path: Path, array: np.ndarray) -> None:
    buffer = io.BytesIO()
    np.save(buffer, array)
    files.write_bytes(path, buffer.getvalue())


class FeatureCache:
    """One file per volume, named by its content, in a folder named by all else that affects features."""

    def __init__(self, root: Path, encoder: Encoder) -> None:
        self._extractor = FeatureExtractor(encoder)
        # A decoder changes no cached feature, so runs with and without one share them.
        settings = dataclasses.asdict(encoder.config) | {"weights": None, "trainable": None}
        settings.pop("fine_grid", None)
        weights = state.digest(encoder, without="decoder.")
        self.folder = root / files.digest(CACHE_FORMAT, settings, jnp.dtype(encoder.dtype).name, weights)

    def _path(self, volume_digest: str) -> Path:
        return self.folder / f"{volume_digest}.npy"

    def __contains__(self, volume_digest: str) -> bool:
        return self._path(volume_digest).exists()

    def add(self, volume_digest: str, volume: Volume) -> None:
        write_array(self._path(volume_digest), self._extractor(volume))

    def __getitem__(self, volume_digest: str) -> Float16[np.ndarray, "x y z channels"]:
        try:
            return np.load(io.BytesIO(self._path(volume_digest).read_bytes()))
        except (ValueError, EOFError):
            raise InputError(f"{self._path(volume_digest)} is damaged. Delete it and run again.") from None
