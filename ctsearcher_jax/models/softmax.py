"""The exponential and the weighted mean at the heart of attention, as fast as a CPU does them."""

import math
from typing import Any

import jax
import jax.numpy as jnp
from jax import lax
from jaxtyping import Array, Float

from ctsearcher_jax.models.matmul import product

# Of (2^f - 1) / f for f from 0 to 1, highest power first: a least-squares fit, good to 2e-7.
_COEFFICIENTS = (0.00186721, 0.00901663, 0.055800489, 0.240164142, 0.693151364)
# With no score further than this from 0, softmax need not look for the highest first.
SAFE_SCORE = 50.0


def score_bound(
    query: Float[Array, "*heads queries depth"], key: Float[Array, "*heads keys depth"]
) -> Float[Array, ""]:
    """No product of a query and a key is larger in size, by Cauchy and Schwarz."""
    longest_query, longest_key = ((each.astype(jnp.float32) ** 2).sum(-1).max(-1) for each in (query, key))
    return jnp.sqrt(longest_query * longest_key).max()


@jax.custom_jvp
def fast_exp(x: Float[Array, "*shape"]) -> Float[Array, "*shape"]:
    """For x below 88; never less than 1e-30. It fuses with its neighbours, where XLA's exp is a pass of its own."""
    powers = jnp.where(x < -69, -69, x) * math.log2(math.e)
    whole = jnp.floor(powers)
    fraction, series = powers - whole, 0.0
    for coefficient in _COEFFICIENTS:
        series = (series + coefficient) * fraction
    # Adding 2^23 + 127 leaves the biased exponent in the low bits, from where a shift makes it 2^whole.
    exponent = lax.bitcast_convert_type(whole + (2.0**23 + 127), jnp.int32) << 23
    return (1 + series) * lax.bitcast_convert_type(exponent, jnp.float32)


@fast_exp.defjvp
def _fast_exp_jvp(primals: tuple[Array], tangents: tuple[Array]) -> tuple[Array, Array]:
    value = fast_exp(primals[0])
    return value, value * tangents[0]


def with_ones(values: Float[Array, "*rows depth"]) -> Float[Array, "*rows depth_and_one"]:
    return jnp.concatenate([values, jnp.ones_like(values[..., :1])], axis=-1)


def softmax_mean(
    scores: Float[Array, "batch queries keys"], values_and_ones: Float[Array, "batch keys depth"], dtype: Any
) -> tuple[Array, Array]:
    """The values' mean under softmax(scores), and the total weight, which the column of ones yields for free."""
    sums = product("bqk,bkd->bqd", fast_exp(scores), values_and_ones, dtype)
    return sums[..., :-1] / sums[..., -1:], sums[..., -1:]
