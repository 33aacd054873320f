"""Swin UNETR over a whole volume, by sliding windows.

An axis is first stretched to a whole number of cells, and to at least one window. Sizes that fit already
are left alone. So the cells divide the volume's extent evenly, as gaze cells do, at any size.
"""

import dataclasses
import functools
import itertools
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from flax import nnx
from jaxtyping import Array, Float

from ctsearcher_jax.config import SwinConfig
from ctsearcher_jax.cores import map_on_cores
from ctsearcher_jax.encoders import swin_decoder, swin_weights
from ctsearcher_jax.encoders.base import Encoder
from ctsearcher_jax.encoders.swin import SwinNetwork
from ctsearcher_jax.errors import InputError
from ctsearcher_jax.models import weights
from ctsearcher_jax.models.base import Signature
from ctsearcher_jax.models.layers import Init
from ctsearcher_jax.models.state import for_inference
from ctsearcher_jax.resample import Taps, resize_planes
from ctsearcher_jax.runtime import WIDE_VECTORS
from ctsearcher_jax.volume import Volume

Corner = tuple[int, ...]


class SwinUNETR(Encoder):
    config_type = SwinConfig
    hub_file = "models/model.pt"

    def __init__(self, config: SwinConfig, init: Init) -> None:
        self.config, self.dtype, self.stride = config, init.dtype, 2 ** (len(config.heads) + 1)
        if config.window % self.stride:
            raise InputError(f"encoder.window is {config.window}, but must be a multiple of {self.stride}")
        if not config.heads or any(config.feature_size * 2**stage % heads for stage, heads in enumerate(config.heads)):
            raise InputError(
                f"encoder.heads {config.heads} must divide the stages' widths, which double from {config.feature_size}"
            )
        if config.hu_range[0] >= config.hu_range[1]:
            raise InputError(f"encoder.hu_range is {config.hu_range}, but must rise")
        self.network = SwinNetwork(config, init)
        self.channels = config.feature_size * 2 ** len(config.heads)
        if config.fine_grid and (config.trainable or not config.bottleneck or len(config.heads) < 2):
            raise InputError("encoder.fine_grid needs a frozen encoder with two stages or more, and its bottleneck")
        self.decoder = swin_decoder.SwinDecoder(config, init) if config.fine_grid else None

    def signature(self, readers: tuple[str, ...] = ()) -> Signature:
        return Signature(self.config.grid, self.channels, readers, self.config.fine_grid, 2 * self.config.feature_size)

    @classmethod
    def pretrained(cls, config: SwinConfig, tensors: Mapping[str, np.ndarray], dtype: Any) -> "SwinUNETR":
        bottleneck = config.bottleneck and not swin_weights.is_self_supervised(tensors)
        encoder = cls(dataclasses.replace(config, bottleneck=bottleneck), Init(None, dtype))
        weights.load_into(
            encoder, swin_weights.used_tensors(tensors, bottleneck, bool(config.fine_grid)), swin_weights.source_of
        )
        return encoder

    def _stretched(self, shape: Sequence[int]) -> list[int]:
        return [max(size + -size % self.stride, self.config.window) for size in self.config.input_shape or shape[:3]]

    def _scaled(self, hu: Float[np.ndarray, "x y z 1"]) -> Float[np.ndarray, "x y z 1"]:
        lowest, highest = self.config.hu_range
        return (np.clip(hu, lowest, highest) - lowest) / (highest - lowest)

    def _corners(self, shape: Sequence[int]) -> list[Corner]:
        """Windows do not overlap, except that the last on each axis is moved back to end at the border."""
        side = self.config.window
        return list(itertools.product(*([*range(0, size - side, side), size - side] for size in shape[:3])))

    def _merged(self, windows: Any, shape: Sequence[int]) -> Any:
        """Joins the windows' features, as NumPy or JAX arrays, averaging where they overlap."""
        side, xp = windows.shape[1], windows.__array_namespace__()
        counts = [-(-size // self.config.window) for size in shape[:3]]
        merged = windows.reshape(*counts, side, side, side, -1).transpose(0, 3, 1, 4, 2, 5, 6)
        merged = merged.reshape(*(count * side for count in counts), -1)
        for axis, (count, size) in enumerate(zip(counts, shape[:3], strict=True)):
            cells, last = np.arange(size * side // self.config.window), (count - 1) * side
            in_last = cells + count * side - len(cells)
            sources = np.where(cells < last, cells, in_last), np.where(in_last >= last, in_last, cells)
            merged = sum(xp.take(merged, source, axis=axis) for source in sources) / 2
        return merged

    def prepare(self, volume: Volume) -> Float[np.ndarray, "x y z 1"]:
        return resize_planes(volume.voxels, self._stretched(volume.voxels.shape), self._scaled)

    def __call__(self, prepared: Float[Array, "x y z 1"]) -> Float[Array, "i j k channels"]:
        @jax.checkpoint
        def encode(corner: Array) -> Array:
            return self.network(jax.lax.dynamic_slice(prepared, (*corner, 0), (self.config.window,) * 3 + (1,)))

        return self._merged(jax.lax.map(encode, jnp.array(self._corners(prepared.shape))), prepared.shape)

    def decoded(self, window: Float[Array, "x y z 1"]) -> Float[Array, "i j k channels"]:
        assert self.decoder is not None and self.network.bottleneck is not None
        outputs = self.network.stage_outputs(window)
        return self.decoder(self.network.bottleneck(outputs[-1]), outputs)

    def extractor(self) -> Callable[[Volume], Float[np.ndarray, "i j k channels"]]:
        return self._by_windows(self.network, SwinNetwork.__call__)

    def fine_extractor(self) -> Callable[[Volume], Float[np.ndarray, "i j k channels"]]:
        return self._by_windows(self, SwinUNETR.decoded)

    def _by_windows(self, module: nnx.Module, method: Any) -> Callable[[Volume], Float[np.ndarray, "i j k channels"]]:
        (graph, parameters), side = for_inference(module), self.config.window
        window_type = jax.ShapeDtypeStruct((side, side, side, 1), jnp.float32)
        lowered = jax.jit(lambda parameters, window: method(nnx.merge(graph, parameters), window)).lower(
            parameters, window_type
        )
        one_core: dict[str, Any] = {"xla_cpu_multi_thread_eigen": False}  # Each core has a window of its own.
        compiled = lowered.compile(WIDE_VECTORS | one_core)

        @functools.cache
        def of_air() -> np.ndarray:
            return np.asarray(compiled(parameters, np.zeros(window_type.shape, np.float32)))

        def extract(volume: Volume) -> Float[np.ndarray, "i j k channels"]:
            shape = self._stretched(volume.voxels.shape)
            # A scan at its own size is stretched window by window, and so is never copied whole.
            voxels, scaled = (
                (self.prepare(volume), np.asarray) if self.config.input_shape else (volume.voxels, self._scaled)
            )
            taps = [Taps.between(*sizes) for sizes in zip(voxels.shape[:3], shape, strict=True)]

            def of_window(corner: Corner) -> np.ndarray:
                crops, window_taps = zip(
                    *(each.window(start, side) for each, start in zip(taps, corner, strict=True)), strict=True
                )
                window = scaled(voxels[crops])
                if not window.any():
                    return of_air()
                for axis, each in enumerate(window_taps):
                    window = each.apply(window, axis)
                return np.asarray(compiled(parameters, window))

            return self._merged(np.stack(map_on_cores(of_window, self._corners(shape), "Encoding windows")), shape)

        return extract
