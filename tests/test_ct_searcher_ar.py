import dataclasses

import jax
import jax.numpy as jnp
import numpy as np
import plain
import pytest
from flax import nnx
from helpers import random_path

from ctsearcher_jax.config import CTSearcherARConfig
from ctsearcher_jax.metrics import PROTOCOLS, score_pairs
from ctsearcher_jax.models import CTSearcherAR, Init, Paths, Signature
from ctsearcher_jax.training.reinforcement import similarities

GRID, SHAPE, STEPS = (3, 2, 4), (6, 5, 14), 5
factors_of = jax.jit(CTSearcherAR.factor_log_probs)


@pytest.fixture(scope="module")
def model():
    """With every parameter disturbed, so that no head is close to flat."""
    config = CTSearcherARConfig(
        width=12, encoder_layers=0, recurrent_layers=1, max_fixations=STEPS, reader_embedding=True
    )
    graph, parameters = nnx.split(CTSearcherAR(config, Signature(GRID, 7, ("a", "b")), Init(0)))
    rng = np.random.default_rng(1)
    return nnx.merge(
        graph, jax.tree.map(lambda each: jnp.asarray(each + rng.normal(0, 0.12, each.shape), jnp.float32), parameters)
    )


@pytest.fixture(scope="module")
def scene(model):
    features = np.random.default_rng(2).normal(size=(1, *GRID, 7)).astype(np.float32)
    return jax.jit(CTSearcherAR.encode)(model, {"features": features, "shape": np.array([SHAPE])}, None)


def as_paths(fixations, lengths=None):
    fixations = jnp.asarray(fixations, jnp.float32)[None]
    lengths = np.full(fixations.shape[1], fixations.shape[2]) if lengths is None else lengths
    return Paths(fixations[..., :3], fixations[..., 3], jnp.array([lengths]), jnp.ones(fixations.shape[:2], int))


def with_third_fixation(rng, positions):
    fixations = np.tile(random_path(rng, STEPS, SHAPE), (len(positions), 1, 1))
    fixations[:, 2, :3] = positions
    return fixations


@pytest.fixture(scope="module")
def samples(model, scene):
    keys = jax.random.split(jax.random.key(0), (1, 4000))
    return jax.jit(CTSearcherAR.sample_with_log_prob)(model, scene, keys, jnp.ones((1, 4000), int), 1.0)


def test_cached_sampling_equals_the_teacher_forced_pass(model, scene, samples):
    paths, log_probs = samples
    assert set(np.unique(paths.lengths)) == set(range(1, STEPS + 1))
    np.testing.assert_allclose(log_probs, jax.jit(CTSearcherAR.log_prob)(model, scene, paths), atol=2e-3)


def test_samples_are_drawn_with_the_probabilities_that_they_are_given(model, scene, samples):
    bins, paths = (3, 2, 3), samples[0]
    log_probs = jax.jit(CTSearcherAR.bin_log_prob, static_argnums=3)(model, scene, paths, bins)[0, :, 0]
    drawn = np.ravel_multi_index(np.transpose(plain.cells(np.round(paths.positions_vox[0, :, 0]), SHAPE, bins)), bins)
    np.testing.assert_allclose(np.bincount(drawn)[drawn] / len(drawn), np.exp(log_probs), atol=0.025)


def test_a_step_sees_the_past_but_not_the_future(model, scene, rng):
    first = random_path(rng, STEPS, SHAPE)
    changed = np.concatenate([first[:2], random_path(rng, STEPS - 2, SHAPE)])
    for name, factor in factors_of(model, scene, as_paths([first, changed])).items():
        np.testing.assert_array_equal(factor[0, 0, :2], factor[0, 1, :2], err_msg=name)
    # Whether step 2 stops is decided before its own fixation, and step 3 knows of it.
    stop = factors_of(model, scene, as_paths([first, changed]))["stop"][0]
    assert stop[0, 2] == stop[1, 2] and stop[0, 3] != stop[1, 3]


@pytest.mark.parametrize("bins", [(3, 2, 4), (6, 4, 8), (2, 3, 3)])
def test_position_probabilities_sum_to_one_and_onto_any_bins(model, scene, bins, rng):
    """They could not if a step saw its own target. The points are the centres of the density's flat parts."""
    points = np.stack(
        np.meshgrid((np.arange(24) + 0.5) / 4 - 0.5, (np.arange(40) + 0.5) / 8 - 0.5, np.arange(14), indexing="ij"), -1
    ).reshape(-1, 3)
    paths = as_paths(with_third_fixation(rng, points))
    factors = factors_of(model, scene, paths)
    masses = np.exp(sum(factors[name][0, :, 2] for name in ("slice", "cell", "offset"))) / 32
    assert masses.sum() == pytest.approx(1, abs=1e-4)
    owners = np.ravel_multi_index(np.transpose(plain.cells(np.round(points), SHAPE, bins)), bins)
    found = jax.jit(CTSearcherAR.bin_log_prob, static_argnums=3)(
        model, scene, jax.tree.map(lambda each: each[:, ::97], paths), bins
    )
    np.testing.assert_allclose(np.exp(found[0, :, 2]), np.bincount(owners, masses)[owners[::97]], rtol=1e-3)


def test_stop_and_duration_probabilities_sum_to_one(model, scene, rng):
    fixations = np.tile(random_path(rng, STEPS, SHAPE), (STEPS, 1, 1))
    stop = factors_of(model, scene, as_paths(fixations, np.arange(1, STEPS + 1)))["stop"]
    assert np.exp(stop.sum(axis=-1)).sum() == pytest.approx(1, abs=1e-5)
    fixations = np.tile(fixations[:1], (600, 1, 1))
    fixations[:, 2, 3] = np.geomspace(0.01, 100, 600)
    density = np.exp(factors_of(model, scene, as_paths(fixations))["duration"][0, :, 2])
    assert np.trapezoid(density, fixations[:, 2, 3]) == pytest.approx(1, abs=2e-3)


def test_a_path_longer_than_the_limit_is_judged_with_its_whole_history(model, scene, rng):
    paths, longer = as_paths([random_path(rng, 13, SHAPE)]), nnx.clone(model)
    longer.config = dataclasses.replace(model.config, max_fixations=13)
    in_stretches, at_once = (
        jax.jit(CTSearcherAR.bin_log_prob, static_argnums=3)(each, scene, paths, GRID) for each in (model, longer)
    )
    np.testing.assert_allclose(in_stretches, at_once, atol=1e-4)


def test_the_reward_on_the_device_equals_the_scores_on_the_host(rng):
    first, second = (np.array([random_path(rng, 9, SHAPE, 0.3).round(3) for _ in range(count)]) for count in (2, 3))
    found = jax.jit(similarities, static_argnums=3)(
        as_paths(first, [9, 4]), as_paths(second, [1, 7, 30]), jnp.array([SHAPE]), PROTOCOLS["standard"]
    )
    scores = score_pairs([first[0]] * 3 + [first[1, :4]] * 3, [second[0, :1], second[1, :7], second[2]] * 2, SHAPE)
    np.testing.assert_allclose(found.reshape(2, -1), [scores["scanmatch"], scores["scanmatch_duration"]], atol=1e-5)
