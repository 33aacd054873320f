"""ResNet-50 (He et al. 2016) up to its last stage, with the table of its tensors in the transformers checkpoint."""

from collections.abc import Mapping
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from flax import nnx
from jax import lax
from jaxtyping import Array, Float

from ctsearcher_jax.config import ResNetConfig
from ctsearcher_jax.encoders.image import ImageEncoder
from ctsearcher_jax.models import weights
from ctsearcher_jax.models.layers import Dense, Init

_BLOCKS_PER_STAGE = (3, 4, 6, 3)
_NAMES = (
    (r"^stem", "resnet.embedder.embedder"),
    (r"^stages\.(\d)", r"resnet.encoder.stages.\1.layers"),
    (r"\.(scale|bias|running_\w+)$", r".normalization.\1"),
    (r"\.(kernel|scale)$", ".weight"),
)


class _Convolution(nnx.Module):
    """With the batch normalisation that follows it, whose statistics stay fixed."""

    def __init__(self, inputs: int, outputs: int, size: int, stride: int, init: Init) -> None:
        self.convolution = Dense(size * size * inputs, outputs, init, bias=False)
        self.scale, self.bias = init.constant(1, outputs), init.constant(0, outputs)
        self.running_mean = nnx.BatchStat(np.zeros(outputs, np.float32))
        self.running_var = nnx.BatchStat(np.ones(outputs, np.float32))
        self.size, self.stride = size, stride

    def __call__(self, x: Float[Array, "rows columns inputs"]) -> Float[Array, "new_rows new_columns outputs"]:
        # As one matrix product, which reaches the CPU's bfloat16 kernel where a convolution does not.
        rows, columns, _ = x.shape
        padded = jnp.pad(x.astype(self.convolution.dtype), [(self.size // 2,) * 2] * 2 + [(0, 0)])
        patches = [
            padded[i : i + rows : self.stride, j : j + columns : self.stride]
            for i, j in np.ndindex(self.size, self.size)
        ]
        y = self.convolution(jnp.concatenate(patches, axis=-1).astype(jnp.float32))
        gain = self.scale.get_value() * lax.rsqrt(self.running_var.get_value() + 1e-5)
        return (y - self.running_mean.get_value()) * gain + self.bias.get_value()


class _Block(nnx.Module):
    def __init__(self, inputs: int, outputs: int, stride: int, init: Init) -> None:
        narrow = outputs // 4
        shapes = (inputs, narrow, 1, 1), (narrow, narrow, 3, stride), (narrow, outputs, 1, 1)
        self.layer = nnx.List(_Convolution(*shape, init) for shape in shapes)
        self.shortcut = _Convolution(inputs, outputs, 1, stride, init) if inputs != outputs else None

    def __call__(self, x: Float[Array, "rows columns inputs"]) -> Float[Array, "new_rows new_columns outputs"]:
        y = self.layer[2](jax.nn.relu(self.layer[1](jax.nn.relu(self.layer[0](x)))))
        return jax.nn.relu(y + (x if self.shortcut is None else self.shortcut(x)))


class ResNet(ImageEncoder):
    config_type = ResNetConfig

    def __init__(self, config: ResNetConfig, init: Init) -> None:
        super().__init__(config, init.dtype, stride=32)
        self.stem, self.stages, self.channels = _Convolution(3, 64, 7, 2, init), nnx.List(), 64
        for stage, count in enumerate(_BLOCKS_PER_STAGE):
            outputs = 256 * 2**stage
            first = _Block(self.channels, outputs, 2 if stage else 1, init)
            self.stages.append(nnx.List([first, *(_Block(outputs, outputs, 1, init) for _ in range(count - 1))]))
            self.channels = outputs

    @classmethod
    def pretrained(cls, config: ResNetConfig, tensors: Mapping[str, np.ndarray], dtype: Any) -> "ResNet":
        def source_of(name: str) -> weights.Source:
            size = 7 if name.startswith("stem") else 3 if ".layer.1." in name else 1
            return weights.Source.renamed(name, _NAMES, (size, size))

        encoder = cls(config, Init(None, dtype))
        used = {
            name: tensor
            for name, tensor in tensors.items()
            if not name.startswith("classifier.") and "num_batches" not in name
        }
        weights.load_into(encoder, used, source_of)
        return encoder

    def __call__(self, prepared: Float[Array, "x y 1 3"]) -> Float[Array, "i j 1 channels"]:
        x = jax.nn.relu(self.stem(prepared[:, :, 0].swapaxes(0, 1)))
        x = lax.reduce_window(x, -jnp.inf, lax.max, (3, 3, 1), (2, 2, 1), [(1, 1), (1, 1), (0, 0)])
        for stage in self.stages:
            for block in stage:
                x = block(x)
        return x.swapaxes(0, 1)[:, :, None]
