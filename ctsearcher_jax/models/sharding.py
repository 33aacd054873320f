"""For code that XLA cannot divide among devices by itself."""

from collections.abc import Callable
from typing import Any

import jax
from jax.sharding import PartitionSpec


def on_each_device(function: Callable[..., Any]) -> Callable[..., Any]:
    """Runs a function of batched arrays on each device's own examples, if a step has set a mesh."""
    mesh = jax.sharding.get_abstract_mesh()
    if mesh.empty or mesh.size == 1 or mesh.manual_axes:
        return function
    examples = PartitionSpec(mesh.axis_names)
    return jax.shard_map(function, in_specs=examples, out_specs=examples, check_vma=False)
