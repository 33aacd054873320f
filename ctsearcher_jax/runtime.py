"""What this machine offers: cores, fast number formats, and a place for compiled programs."""

import contextlib
import contextvars
import functools
import os
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar

import jax
import jax.numpy as jnp
import platformdirs
from numpy._core._multiarray_umath import __cpu_features__  # pyright: ignore[reportMissingImports]

Item = TypeVar("Item")
Result = TypeVar("Result")
# XLA keeps to 256 bits unless asked, even on a CPU with AVX-512.
WIDE_VECTORS: dict[str, Any] = {"xla_cpu_prefer_vector_width": 512}
_LOWERING_FOR = contextvars.ContextVar("lowering_for", default="")


def num_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def map_on_cores(function: Callable[[Item], Result], items: Iterable[Item]) -> list[Result]:
    """XLA runs a small program on one core and releases the GIL meanwhile, so threads fill the rest."""
    with ThreadPoolExecutor(num_cores()) as pool:
        return list(pool.map(function, items))


def platform() -> str:
    """What the code being traced will run on: "cpu", "gpu" or "tpu"."""
    return _LOWERING_FOR.get() or jax.default_backend()


@contextlib.contextmanager
def lowering_for(target: str) -> Iterator[None]:
    """Has functions that are traced meanwhile pick another platform's kernels, as jax.export needs."""
    token = _LOWERING_FOR.set(target)
    try:
        yield
    finally:
        _LOWERING_FOR.reset(token)


def map_or_vmap(function: Callable[[Any], Any], inputs: Any) -> Any:
    """In turn on a CPU, where one item's work stays in cache, and all at once on an accelerator."""
    return jax.lax.map(function, inputs) if platform() == "cpu" else jax.vmap(function)(inputs)


def compute_dtype(precision: str) -> Any:
    """The type of matrix products' operands. "auto" is bfloat16 where the hardware multiplies it."""
    if precision == "auto":
        native = platform() != "cpu" or __cpu_features__.get("AVX512BF16", False)
        return jnp.bfloat16 if native else jnp.float32
    return {"float32": jnp.float32, "bfloat16": jnp.bfloat16}[precision]


@functools.cache
def cache_compiled_programs() -> None:
    """Keeps compiled programs on disk, unless the user has set up JAX's cache already."""
    if jax.config.values["jax_compilation_cache_dir"] is None:
        folder = platformdirs.user_cache_path("ctsearcher") / "compiled"
        jax.config.update("jax_compilation_cache_dir", str(folder))
        jax.config.update("jax_persistent_cache_min_compile_time_secs", 0.0)
