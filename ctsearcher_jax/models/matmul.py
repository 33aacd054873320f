"""Matrix products with operands in the compute type and sums in float32."""

import functools
from typing import Any

import jax
import jax.numpy as jnp
from jax.experimental.scheduling_groups import xla_metadata_call
from jaxtyping import Array, Float

from ctsearcher_jax.runtime import platform


def product(equation: str, left: Float[Array, "..."], right: Float[Array, "..."], dtype: Any) -> Float[Array, "..."]:
    # Accelerators would otherwise round float32 operands to fewer bits.
    precision = "highest" if dtype == jnp.float32 else None
    return jnp.einsum(
        equation, left.astype(dtype), right.astype(dtype), preferred_element_type=jnp.float32, precision=precision
    )


@functools.partial(jax.custom_vjp, nondiff_argnums=(2,))
def matmul(
    x: Float[Array, "*rows inputs"], kernel: Float[Array, "inputs outputs"], dtype: Any
) -> Float[Array, "*rows outputs"]:
    """Its backward pass rounds the incoming gradient too; JAX's own would multiply in float32."""
    return product("...i,io->...o", x, kernel, dtype)


def _forward(x: Array, kernel: Array, dtype: Any) -> tuple[Array, tuple[Array, Array]]:
    x, kernel = x.astype(dtype), kernel.astype(dtype)
    return product("...i,io->...o", x, kernel, dtype), (x, kernel)


def _backward(dtype: Any, saved: tuple[Array, Array], gradient: Array) -> tuple[Array, Array]:
    x, kernel = saved
    rows, gradient_rows = x.reshape(-1, x.shape[-1]), gradient.reshape(-1, gradient.shape[-1])
    multiply: Any = functools.partial(product, "ir,ro->io", dtype=dtype)
    if dtype != jnp.float32 and platform() == "cpu":
        # XLA would fold the transpose into the product, which then misses the CPU's bfloat16 kernel.
        multiply = xla_metadata_call(multiply, inlineable="false")
    return product("...o,io->...i", gradient, kernel, dtype), multiply(rows.T, gradient_rows.astype(dtype))


matmul.defvjp(_forward, _backward)
