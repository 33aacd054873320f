"""CT-ViT, as in CT-CLIP (Hamamci et al. 2024): attention within slabs, then along the body, then a codebook.

It sees a box of fixed size in millimetres. Its cells are then laid onto the volume's own extent, as gaze cells are.
"""

import math
import re
from collections.abc import Callable, Mapping
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from flax import nnx
from jaxtyping import Array, Float

from ctsearcher_jax.config import CTViTConfig
from ctsearcher_jax.encoders.base import Encoder
from ctsearcher_jax.errors import InputError
from ctsearcher_jax.models import weights
from ctsearcher_jax.models.layers import Dense, Init, LayerNorm, exact_gelu
from ctsearcher_jax.models.matmul import product
from ctsearcher_jax.models.state import for_inference
from ctsearcher_jax.resample import Taps
from ctsearcher_jax.runtime import WIDE_VECTORS, map_or_vmap
from ctsearcher_jax.volume import Geometry, Volume

_PREFIX = "visual_transformer."
_DROPPED = re.compile(
    r"to_patch_emb_first_frame|to_pixels|.*\.(context_norm\.|null_kv)|vq\._codebook\.(initted|cluster_size)"
)
_NAMES = (
    (r"^patch_layers\.(\d)", lambda match: f"to_patch_emb.{int(match[1]) + 1}"),
    (r"^bias_layers\.([01])", r"spatial_rel_pos_bias.net.\1.0"),
    (r"^bias_layers", "spatial_rel_pos_bias.net"),
    (r"^(spatial|temporal)\.", r"enc_\1_transformer."),
    (r"^codebook", "vq._codebook.embed"),
    (r"\.(norm|norm_out)\.scale", r".\1.gamma"),
    (r"\.(norm|norm_out)\.bias", r".\1.beta"),
    (r"\.(norm|to_q|to_kv|to_out|q_scale|k_scale)\b", r".1.\1"),
    (r"\.position\.", ".0.dsconv."),
    (r"\.gate_norm\.", ".3.0."),
    (r"\.gate\.", ".3.1."),
    (r"\.after_gate\.", ".3.4."),
    (r"\.(kernel|scale)$", ".weight"),
)
_LOGIT_SCALE = 8.0


def _unit(x: Array) -> Array:
    return x / jnp.maximum(jnp.linalg.norm(x, axis=-1, keepdims=True), 1e-12)


class _Position(nnx.Module):
    """A depthwise convolution of side 3, causal along its first axis."""

    def __init__(self, width: int, init: Init) -> None:
        self.kernel, self.bias = init.normal(0.1, 27, width), init.constant(0, width)

    def __call__(self, x: Float[Array, "t h w width"]) -> Float[Array, "t h w width"]:
        padded, (t, h, w, _) = jnp.pad(x, ((2, 0), (1, 1), (1, 1), (0, 0))), x.shape
        taps = zip(self.kernel.get_value(), np.ndindex(3, 3, 3), strict=True)
        return sum(tap * padded[i : i + t, j : j + h, k : k + w] for tap, (i, j, k) in taps) + self.bias.get_value()


class _Layer(nnx.Module):
    def __init__(self, config: CTViTConfig, init: Init) -> None:
        width, inner, hidden = config.width, config.heads * config.head_width, 8 * config.width // 3
        self.position, self.norm, self.gate_norm = (
            _Position(width, init),
            LayerNorm(width, init),
            LayerNorm(width, init),
        )
        self.to_q, self.to_kv = Dense(width, inner, init, bias=False), Dense(width, 2 * inner, init, bias=False)
        self.q_scale, self.k_scale = (init.constant(1, config.head_width) for _ in range(2))
        self.to_out = Dense(inner, width, init, bias=False)
        self.gate, self.after_gate = Dense(width, 2 * hidden, init, bias=False), Dense(hidden, width, init, bias=False)
        self.heads = config.heads

    def __call__(self, x: Float[Array, "groups tokens width"], grid: tuple[int, ...], bias: Any) -> Array:
        # The stack along the body reshapes its tokens to the grid without moving the axes back. It was trained so.
        x += self.position(x.reshape(*grid, -1)).reshape(x.shape)
        projections = self.to_q(self.norm(x)), *jnp.split(self.to_kv(x), 2, axis=-1)
        query, key, value = (each.reshape(*x.shape[:2], self.heads, -1).swapaxes(1, 2) for each in projections)

        def attend(inputs: tuple[Array, Array, Array]) -> Array:
            scores = _LOGIT_SCALE * product("hqd,hkd->hqk", *inputs[:2], jnp.float32) + bias
            return product("hqk,hkd->hqd", jax.nn.softmax(scores), inputs[2], jnp.float32)

        attended = map_or_vmap(attend, (_unit(query) * self.q_scale[...], _unit(key) * self.k_scale[...], value))
        x += self.to_out(attended.swapaxes(1, 2).reshape(*x.shape[:2], -1))
        linear, gate = jnp.split(self.gate(self.gate_norm(x)), 2, axis=-1)
        return x + self.after_gate(linear * exact_gelu(gate))


class _Stack(nnx.Module):
    def __init__(self, config: CTViTConfig, init: Init) -> None:
        self.layers = nnx.List(_Layer(config, init) for _ in range(config.layers))
        self.norm_out = LayerNorm(config.width, init)

    def __call__(self, x: Float[Array, "groups tokens width"], grid: tuple[int, ...], bias: Any = 0.0) -> Array:
        for layer in self.layers:
            x = layer(x, grid, bias)
        return self.norm_out(x)


class CTViT(Encoder):
    config_type = CTViTConfig
    hub_file = "models/CT-CLIP-Related/CT-CLIP_v2.pt"

    def __init__(self, config: CTViTConfig, init: Init) -> None:
        if config.trainable or config.input_shape is None or np.remainder(config.input_shape, config.patch).any():
            raise InputError("ct_vit is frozen, and its encoder.input_shape must be a multiple of encoder.patch")
        self.config, self.dtype, self.channels, voxels = config, init.dtype, config.width, math.prod(config.patch)
        width = config.width
        self.patch_layers = nnx.List([LayerNorm(voxels, init), Dense(voxels, width, init), LayerNorm(width, init)])
        self.bias_layers = nnx.List(
            Dense(*sizes, init) for sizes in ((2, width), (width, width), (width, config.heads))
        )
        self.spatial, self.temporal = _Stack(config, init), _Stack(config, init)
        self.codebook = init.normal(1.0, 1, config.codebook_size, width)

    @classmethod
    def pretrained(cls, config: CTViTConfig, tensors: Mapping[str, np.ndarray], dtype: Any) -> "CTViT":
        """From CT-CLIP's checkpoint, whose text encoder and projections lie outside the prefix."""
        own = {name.removeprefix(_PREFIX): tensor for name, tensor in tensors.items() if name.startswith(_PREFIX)}
        encoder = cls(config, Init(None, dtype))
        weights.load_into(
            encoder,
            {name: tensor for name, tensor in (own or tensors).items() if not _DROPPED.match(name)},
            lambda name: weights.Source.renamed(name, _NAMES, (3, 3, 3) if ".position." in name else ()),
        )
        return encoder

    def _box_shares(self, geometry: Geometry) -> Float[np.ndarray, "3"]:
        """The size of the box over that of the volume."""
        return np.multiply(self.config.input_shape, self.config.spacing_mm) / (geometry.shape * geometry.spacing)

    def prepare(self, volume: Volume) -> Float[np.ndarray, "x y z 1"]:
        voxels = volume.voxels
        for axis, (size, share) in enumerate(
            zip(self.config.input_shape, self._box_shares(volume.geometry), strict=True)
        ):
            shares, count = 0.5 + ((np.arange(size) + 0.5) / size - 0.5) * share, voxels.shape[axis]
            voxels = Taps.at(np.clip(shares * count - 0.5, 0, count - 1), count).apply(voxels, axis)
            voxels[(slice(None),) * axis + ((shares < 0) | (shares > 1),)] = -1000
        return np.clip(voxels, -1000, 1000) / 1000

    def _spatial_bias(self, rows: int, columns: int) -> Float[Array, "heads tokens tokens"]:
        """Computed for each distinct offset, of which there are far fewer than pairs."""
        offsets = np.moveaxis(np.mgrid[1 - rows : rows, 1 - columns : columns], 0, -1)
        x = jnp.asarray(np.sign(offsets) * np.log1p(np.abs(offsets)), jnp.float32)
        for layer in self.bias_layers[:-1]:
            x = jax.nn.leaky_relu(layer(x), 0.1)
        row, column = np.indices((rows, columns)).reshape(2, -1)
        table = self.bias_layers[-1](x).transpose(2, 0, 1)
        return table[:, row[:, None] - row + rows - 1, column[:, None] - column + columns - 1]

    def before_codebook(self, prepared: Float[Array, "x y z 1"]) -> Float[Array, "i j k channels"]:
        """Its rows run to the patient's left and its columns to the back, as CT-RATE's files are stored."""
        (h, w, t), (rows, columns, depth) = (
            np.floor_divide(prepared.shape[:3], self.config.patch).tolist(),
            self.config.patch,
        )
        x = (
            prepared[::-1, ::-1]
            .reshape(h, rows, w, columns, t, depth)
            .transpose(4, 0, 2, 5, 1, 3)
            .reshape(t, h * w, -1)
        )
        for layer in self.patch_layers:
            x = layer(x)
        x = self.spatial(x, (t, h, w), self._spatial_bias(h, w))
        return self.temporal(x.swapaxes(0, 1), (t, h, w)).reshape(h, w, t, -1)[::-1, ::-1]

    def __call__(self, prepared: Float[Array, "x y z 1"]) -> Float[Array, "i j k channels"]:
        codebook = jnp.asarray(self.codebook.get_value())[0]
        similarities = product("xyzc,nc->xyzn", self.before_codebook(prepared), _unit(codebook), jnp.float32)
        return codebook[similarities.argmax(axis=-1)]

    def extractor(self) -> Callable[[Volume], Float[np.ndarray, "i j k channels"]]:
        graph, variables = for_inference(self)
        encode = jax.jit(lambda variables, box: nnx.merge(graph, variables)(box), compiler_options=WIDE_VECTORS)

        def extract(volume: Volume) -> Float[np.ndarray, "i j k channels"]:
            """Anatomy outside the box takes the nearest cell's features."""
            features = np.asarray(encode(variables, self.prepare(volume)))
            for axis, share in enumerate(self._box_shares(volume.geometry)):
                count = features.shape[axis]
                cells = max(round(count / share), 1)
                in_box = 0.5 + ((np.arange(cells) + 0.5) / cells - 0.5) / share
                features = Taps.at(np.clip(in_box * count - 0.5, 0, count - 1), count).apply(features, axis)
            return features

        return extract
