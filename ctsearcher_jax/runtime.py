"""What this machine offers: fast number formats, and a place for compiled programs."""

import contextlib
import contextvars
import functools
from collections.abc import Callable, Iterator
from typing import Any

import jax
import jax.numpy as jnp
import platformdirs
from numpy._core._multiarray_umath import __cpu_features__  # pyright: ignore[reportMissingImports]

# XLA keeps to 256 bits unless asked, even on a CPU with AVX-512.
WIDE_VECTORS: dict[str, Any] = {"xla_cpu_prefer_vector_width": 512}
# For training, XLA's own fused reductions beat the CPU library's, which is then left with the matrix products.
TRAINING_OPTIONS = WIDE_VECTORS | {"xla_cpu_experimental_ynn_fusion_type": "LIBRARY_FUSION_TYPE_INDIVIDUAL_DOT"}
_LOWERING_FOR = contextvars.ContextVar("lowering_for", default="")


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
