"""Runs kernels of one pair over many pairs: as native loops, in a few compiled sizes, on every core."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import jax
import numpy as np
from jax import lax
from jax.experimental.scheduling_groups import xla_metadata_call
from jaxtyping import Array, Int, Shaped

from ctsearcher_jax.cores import map_on_cores
from ctsearcher_jax.runtime import WIDE_VECTORS, cache_compiled_programs, lowering_for, platform


def read(array: Shaped[Array, "..."], start: Any, size: int) -> Shaped[Array, "..."]:
    return lax.dynamic_slice_in_dim(array, start, size, allow_negative_indices=False)


def write(array: Shaped[Array, "..."], values: Shaped[Array, "..."], start: Any) -> Shaped[Array, "..."]:
    return lax.dynamic_update_slice_in_dim(array, values, start, 0, allow_negative_indices=False)


def as_one_kernel(function: Callable[..., Any]) -> Callable[..., Any]:
    """Has XLA's CPU backend emit a function, loops included, as one piece of machine code.

    Otherwise its runtime dispatches each operation of each iteration, which is about ten times slower
    for loops as fine as ours. The results are the same with or without the hint.
    """
    if platform() != "cpu":
        return function
    return xla_metadata_call(function, xla_cpu_small_call="true", inlineable="false")


@functools.cache
def _compiled(kernel: Callable[..., Any], settings: tuple[Any, ...]) -> Callable[..., Any]:
    cache_compiled_programs()

    def over_batch(*batch: Array) -> Any:
        return lax.map(lambda pair: kernel(*pair, *settings), batch)

    return jax.jit(over_batch, compiler_options=WIDE_VECTORS)


def call_on_cpu(kernel: Callable[..., Any], settings: tuple[Any, ...], *batch: np.ndarray) -> Any:
    """Calls `kernel(*row, *settings)` for each row. An accelerator would launch a kernel per loop step."""
    with jax.default_device(jax.local_devices(backend="cpu")[0]), jax.enable_x64(True), lowering_for("cpu"):
        return jax.device_get(_compiled(kernel, settings)(*batch))


def for_each_bucket(
    lengths: Int[np.ndarray, "pairs"], buckets: Sequence[tuple[int, int]], work: Callable[[np.ndarray, int, int], None]
) -> None:
    """Calls `work(indices, batch, size)` with the first (size, batch) of `buckets` that fits each pair."""
    bucket_of = np.searchsorted([size for size, _ in buckets], lengths)
    longest_first = np.argsort(-lengths, kind="stable")  # So that the cores finish together.
    jobs = []
    for bucket, (size, batch) in reversed(list(enumerate(buckets))):
        members = longest_first[bucket_of[longest_first] == bucket]
        jobs += [(members[start : start + batch], batch, size) for start in range(0, len(members), batch)]
    map_on_cores(lambda job: work(*job), jobs)
