"""Published checkpoints: finding, reading and converting them, strictly."""

import dataclasses
import io
import math
import re
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import safetensors.numpy
from etils.epath import Path
from flax import nnx

from ctsearcher_jax import hub
from ctsearcher_jax.errors import InputError, require_extra
from ctsearcher_jax.models import state

_FILE_SUFFIXES = (".safetensors", ".pt", ".pth")


@dataclasses.dataclass(frozen=True)
class Source:
    """A parameter's tensor in a PyTorch checkpoint, where kernels are (outputs, inputs, *window)."""

    name: str
    window: tuple[int, ...] | None  # None if it is not a kernel, and () for a linear layer's.
    transposed: bool = False  # A transposed convolution's is (inputs, outputs, *window).

    @classmethod
    def renamed(cls, name: str, rules: Sequence[tuple[str, Any]], window: tuple[int, ...] = ()) -> "Source":
        is_kernel = name.endswith(".kernel")
        for pattern, replacement in rules:
            name = re.sub(pattern, replacement, name)
        return cls(name, window if is_kernel else None)

    def shape_for(self, shape: tuple[int, ...]) -> tuple[int, ...]:
        if self.transposed and self.window:
            return (shape[0], shape[1] // math.prod(self.window), *self.window)
        return shape if self.window is None else (shape[1], shape[0] // math.prod(self.window), *self.window)

    def converted(self, tensor: np.ndarray) -> np.ndarray:
        if self.transposed:
            tensor = np.moveaxis(tensor, 1, -1).reshape(len(tensor), -1)
        elif self.window is not None:
            tensor = tensor.transpose(*range(2, tensor.ndim), 1, 0).reshape(-1, len(tensor))
        return np.ascontiguousarray(tensor, np.float32)


def load_into(module: nnx.Module, tensors: Mapping[str, np.ndarray], source_of: Callable[[str], Source]) -> None:
    shapes = state.shapes_of(module)
    sources = {name: source_of(name) for name in shapes}
    state.require_shapes(
        {source.name: source.shape_for(shapes[name]) for name, source in sources.items()},
        {name: tensor.shape for name, tensor in tensors.items()},
    )
    if broken := [name for name, tensor in tensors.items() if not np.isfinite(tensor).all()]:
        raise InputError(f"{broken[0]} holds NaN or infinite values")
    state.assign(module, {name: source.converted(tensors[source.name]) for name, source in sources.items()})


def find_checkpoint(weights: str, hub_file: str) -> Path:
    """A local file, or `hub_file` of a Hugging Face repository, which is downloaded once."""
    path = Path(weights)
    if path.exists() and not path.is_dir():
        return path
    if path.is_dir():
        if not (path / hub_file).exists():
            raise InputError(f"this folder has no {hub_file}")
        return path / hub_file
    if weights.endswith(_FILE_SUFFIXES) or not hub.is_name(weights):
        raise InputError("there is no such weights file. Give a .safetensors or .pt file, or a hub repository.")
    return hub.fetch_file(weights, hub_file)


def find_beside(source: str, name: str) -> Path:
    """A file that comes with a model from transformers."""
    if (path := find_checkpoint(source, name)).name != name:
        raise InputError(f"give the model's folder or its hub name, since its {name} is needed too")
    return path


def fetch_tensors(source: str) -> dict[str, np.ndarray]:
    """Of a model from transformers. Older repositories have PyTorch's file alone."""
    try:
        path = find_checkpoint(source, "model.safetensors")
    except InputError:
        path = find_checkpoint(source, "pytorch_model.bin")
    return read_tensors(path)


def read_tensors(path: Path) -> dict[str, np.ndarray]:
    if path.suffix == ".safetensors":
        try:
            return safetensors.numpy.load(path.read_bytes())
        except (safetensors.SafetensorError, KeyError) as error:
            raise InputError(f"this is not a whole safetensors file of float32 or float16 tensors ({error})") from None
    torch = require_extra("torch", "torch")
    try:
        content = torch.load(io.BytesIO(path.read_bytes()), map_location="cpu", weights_only=True)
        return {name: tensor.float().numpy() for name, tensor in content.get("state_dict", content).items()}
    except Exception as error:  # PyTorch's unpickler raises many kinds.
        raise InputError(
            f"this is not a whole PyTorch file of tensors alone ({str(error).splitlines()[0][:120]})"
        ) from None
