import functools

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from helpers import relative_error

from ctsearcher_jax.models.attention import fused_attention, splash_attention
from ctsearcher_jax.models.chunked_attention import chunked_attention
from ctsearcher_jax.models.layers import dropout, fork, sinusoidal_encoding
from ctsearcher_jax.models.matmul import matmul
from ctsearcher_jax.models.softmax import fast_exp


def plain_attention(query, key, value, causal):
    scores = jnp.einsum("bqhd,bkhd->bhqk", query, key)
    weights = jax.nn.softmax(jnp.where(np.tri(*scores.shape[2:], dtype=bool) | (not causal), scores, -jnp.inf))
    return jnp.einsum("bhqk,bkhd->bqhd", weights, value)


def cudnn(*operands, causal):
    return fused_attention(*(each.astype(jnp.bfloat16) for each in operands), causal).astype(jnp.float32)


def value_and_gradients(function, *operands):
    @jax.jit
    @jax.default_matmul_precision("highest")
    def run(*operands):
        output, pull_back = jax.vjp(function, *operands)
        return output, *pull_back(jnp.cos(jnp.arange(output.size, dtype=output.dtype)).reshape(output.shape))

    return run(*operands)


@pytest.mark.parametrize(
    ("kernel", "length", "tolerance"),
    [
        (functools.partial(chunked_attention, dtype=jnp.float32), 601, 1e-5),
        (functools.partial(chunked_attention, dtype=jnp.bfloat16), 601, 2e-2),
        (functools.partial(splash_attention, interpret=True), 131, 1e-5),
        (functools.partial(fused_attention, implementation="xla"), 131, 1e-5),
        pytest.param(cudnn, 601, 2e-2, marks=pytest.mark.skipif(jax.default_backend() != "gpu", reason="needs a GPU")),
    ],
    ids=["chunked", "chunked-bfloat16", "splash", "cudnn-padding", "cudnn"],
)
@pytest.mark.parametrize("causal", [False, True])
def test_attention_kernels_match_plain_attention(kernel, length, tolerance, causal, rng):
    sizes = length, *[length if causal else 45] * 2
    operands = [rng.normal(0, 0.4, (2, size, 2, 96)).astype(np.float32) for size in sizes]
    expected = value_and_gradients(functools.partial(plain_attention, causal=causal), *operands)
    for found, wanted in zip(
        value_and_gradients(functools.partial(kernel, causal=causal), *operands), expected, strict=True
    ):
        assert relative_error(found, wanted) < tolerance


@pytest.mark.parametrize(("dtype", "tolerance"), [(jnp.float32, 1e-6), (jnp.bfloat16, 1e-2)])
def test_matmul_and_its_gradients_match_the_plain_product(dtype, tolerance, rng):
    operands = [rng.normal(size=shape).astype(np.float32) for shape in [(3, 6, 10), (10, 14)]]
    for found, wanted in zip(
        value_and_gradients(lambda x, kernel: matmul(x, kernel, dtype), *operands),
        value_and_gradients(jnp.matmul, *operands),
        strict=True,
    ):
        assert relative_error(found, wanted) < tolerance


def test_fast_exp_is_as_accurate_as_float32_allows_its_argument():
    x = np.linspace(-60, 60, 100_001, dtype=np.float32)
    assert (np.abs(jax.jit(fast_exp)(x) / np.exp(x.astype(np.float64)) - 1) < 3e-7 + 1e-7 * np.abs(x)).all()
    np.testing.assert_allclose(fast_exp(jnp.array([-jnp.inf, -1e30, jnp.nan])), [0, 0, np.nan], atol=2e-30)


def test_dropout_keeps_its_rate_and_is_independent_across_places_examples_and_uses():
    seeds, ones = jnp.arange(3, dtype=jnp.uint32), jnp.ones((3, 200, 768))
    first, second = (np.asarray(dropout(ones, 0.2, fork(seeds, branch))) for branch in (0, 1))
    assert (first == 0).mean() == pytest.approx(0.2, abs=0.003) and first.mean() == pytest.approx(1, abs=0.005)
    masks = [first[0], first[1], second[0], np.roll(first[0], 1, 0), np.roll(first[0], 1, 1)]
    assert np.abs(np.corrcoef([mask.ravel() for mask in masks]) - np.eye(5)).max() < 0.01
    np.testing.assert_array_equal(dropout(ones[2:], 0.2, fork(seeds[2:], 0))[0], first[2])


def test_the_positional_encoding_follows_equations_1_to_3():
    code = sinusoidal_encoding((3, 5, 9), 24).reshape(3, 5, 9, 24)
    expected = [
        wave(2 * np.pi * share * 10_000 ** (-k / 4))
        for share in (1 / 2, 1 / 4, 3 / 8)
        for k in range(4)
        for wave in (np.sin, np.cos)
    ]
    np.testing.assert_allclose(code[1, 1, 3], expected, atol=1e-6)
