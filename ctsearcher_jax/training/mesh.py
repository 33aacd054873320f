"""Where arrays live. The batch is divided over all devices, and large parameters over the `fsdp` axis."""

import dataclasses
import math
from typing import Any

import jax
import numpy as np
from jax.experimental import multihost_utils
from jax.sharding import AxisType, NamedSharding, PartitionSpec

from ctsearcher_jax.config import SystemConfig
from ctsearcher_jax.errors import InputError

AXES = ("data", "fsdp")
_MIN_SHARDED_SIZE = 4096


@dataclasses.dataclass(frozen=True)
class Layout:
    mesh: Any  # A Mesh, or an AbstractMesh to lower for devices that are not here.
    microbatches: int

    @classmethod
    def of(cls, config: SystemConfig, batch_size: int) -> "Layout":
        devices = jax.device_count()
        if devices % config.fsdp:
            raise InputError(f"config.system.fsdp is {config.fsdp}, but must divide the {devices} devices")
        per_device = config.microbatch or (1 if jax.default_backend() == "cpu" else max(batch_size // devices, 1))
        if batch_size % (devices * per_device):
            raise InputError(
                f"a batch_size of {batch_size} must be a multiple of {devices} devices x system.microbatch {per_device}"
            )
        mesh = jax.make_mesh((devices // config.fsdp, config.fsdp), AXES, (AxisType.Auto,) * 2)
        return cls(mesh, batch_size // (devices * per_device))

    @property
    def replicated(self) -> NamedSharding:
        return NamedSharding(self.mesh, PartitionSpec())

    @property
    def batch_sharding(self) -> NamedSharding:
        """For arrays of (microbatches, examples, ...)."""
        return NamedSharding(self.mesh, PartitionSpec(None, AXES))

    def state_shardings(self, state: Any) -> Any:
        def sharding(array: Any) -> NamedSharding:
            divisible = [axis for axis, size in enumerate(array.shape) if size % self.mesh.shape["fsdp"] == 0]
            if not divisible or math.prod(array.shape) < _MIN_SHARDED_SIZE:
                return self.replicated
            longest = max(divisible, key=lambda axis: array.shape[axis])
            return NamedSharding(self.mesh, PartitionSpec(*[None] * longest, "fsdp"))

        return jax.tree.map(sharding, state)

    def put_state(self, state: Any) -> Any:
        """From arrays that every host holds whole. Each device receives only a copy of its shard."""

        def put(array: np.ndarray, sharding: NamedSharding) -> jax.Array:
            return jax.make_array_from_callback(array.shape, sharding, lambda index: np.array(array[index]))

        return jax.tree.map(put, state, self.state_shardings(state))

    def put_batch(self, batch: Any) -> Any:
        """From this host's share of the examples."""

        def put(rows: np.ndarray) -> jax.Array:
            return jax.make_array_from_process_local_data(
                self.batch_sharding, rows.reshape(self.microbatches, len(rows) // self.microbatches, *rows.shape[1:])
            )

        return jax.tree.map(put, batch)


def to_host(state: Any) -> Any:
    return jax.tree.map(np.asarray, multihost_utils.process_allgather(state, tiled=True))
