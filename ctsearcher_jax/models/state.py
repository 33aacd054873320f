"""A module's arrays under dotted names, as weight files hold them."""

from collections.abc import Mapping
from typing import Any

import jax
import numpy as np
from flax import nnx

from ctsearcher_jax import files
from ctsearcher_jax.errors import InputError, abridged
from ctsearcher_jax.models.layers import Dense


def _variables(module: nnx.Module) -> dict[str, Any]:
    nodes = nnx.iter_graph(module)
    return {".".join(map(str, path)): node for path, node in nodes if isinstance(node, nnx.Variable)}


def arrays_of(module: nnx.Module) -> dict[str, np.ndarray]:
    return {name: np.asarray(variable.get_value(), order="C") for name, variable in _variables(module).items()}


def digest(module: nnx.Module, without: str | tuple[str, ...] = ()) -> str:
    return files.digest(
        *(array.data for name, array in sorted(arrays_of(module).items()) if not name.startswith(without))
    )


def for_inference(module: nnx.Module) -> tuple[Any, Any]:
    """The module's graph, and its arrays on the device, with each kernel rounded once and for all."""
    module = nnx.clone(module)
    module.eval()
    for _, node in nnx.iter_graph(module):
        if isinstance(node, Dense):
            node.kernel.set_value(np.asarray(node.kernel.get_value()).astype(node.dtype))
    graph, variables = nnx.split(module)
    return graph, jax.device_put(variables)


def require_shapes(expected: Mapping[str, tuple[int, ...]], found: Mapping[str, tuple[int, ...]]) -> None:
    """Names every missing, unexpected and misshapen tensor together."""
    problems = {
        "missing tensors": [name for name in expected if name not in found],
        "unexpected tensors": [name for name in found if name not in expected],
        "tensors of the wrong shape": [
            f"{name} is {found[name]}, not {shape}"
            for name, shape in expected.items()
            if found.get(name, shape) != shape
        ],
    }
    if any(problems.values()):
        listed = "; ".join(f"{problem}: {abridged(names, 3)}" for problem, names in problems.items() if names)
        raise InputError(f"these weights do not fit the network. It has {listed}.")


def shapes_of(module: nnx.Module) -> dict[str, tuple[int, ...]]:
    return {name: variable.get_value().shape for name, variable in _variables(module).items()}


def assign(module: nnx.Module, arrays: Mapping[str, np.ndarray]) -> None:
    require_shapes(shapes_of(module), {name: array.shape for name, array in arrays.items()})
    for name, variable in _variables(module).items():
        variable.set_value(arrays[name])
