import dataclasses

import jax
import jax.numpy as jnp
import numpy as np
import plain
import pytest
from scipy import stats

from ctsearcher_jax.config import CTSearcherConfig
from ctsearcher_jax.models import Batch, CTSearcher, Init, Paths, Signature, voxel_maps
from ctsearcher_jax.models.ct_searcher import lengths_by_running_maximum
from ctsearcher_jax.models.step_maps import StepMaps

GRID = (3, 4, 5)
CONFIG = CTSearcherConfig(
    width=12, heads=2, encoder_layers=1, decoder_layers=1, feed_forward_width=8, mlp_width=8, max_fixations=6
)
SHAPES = [(6, 10, 14), (7, 4, 2), (31, 1, 5)]


def model(**changes):
    return CTSearcher(dataclasses.replace(CONFIG, **changes), Signature(GRID, 7), Init(0))


def decoded(rng, stop_probs, mean=0.4, std=0.1):
    steps, stop_probs = len(stop_probs), np.array([stop_probs])
    arrays = (
        rng.normal(size=(1, steps, 60)),
        np.log(stop_probs / (1 - stop_probs)),
        np.full((1, steps), mean),
        np.full((1, steps), np.log(std)),
    )
    logits, stop, *duration = (jnp.asarray(each, jnp.float32) for each in arrays)
    return StepMaps(logits, stop, lengths_by_running_maximum(stop), *duration, jnp.array([SHAPES[0]]))


def sample(network, context, count):
    keys = jax.random.split(jax.random.key(0), (1, count))
    return jax.jit(CTSearcher.sample)(network, context, keys, jnp.zeros((1, count), int), 1.0)


@pytest.mark.parametrize("shape", SHAPES)
def test_voxel_and_bin_probabilities_equal_the_interpolated_map(shape, rng):
    logits, voxels = jnp.asarray(rng.normal(0, 2, (1, 60)), jnp.float32), np.indices(shape).reshape(3, -1).T
    expected = plain.voxel_map(logits, GRID, shape)
    found = jax.jit(voxel_maps.voxel_log_prob, static_argnums=3)(
        logits, jnp.asarray(voxels[:, None] + 0.3), jnp.array(shape), GRID
    )
    np.testing.assert_allclose(np.exp(found).reshape(shape), expected, rtol=1e-4)
    summed = np.zeros((4, 3, 6))
    np.add.at(summed, tuple(np.transpose(plain.cells(voxels, shape, summed.shape))), expected.ravel())
    found = jax.jit(voxel_maps.bin_log_probs, static_argnums=(2, 3))(logits, jnp.array(shape), GRID, summed.shape)
    np.testing.assert_allclose(np.exp(found[0]), summed, atol=1e-6)


@pytest.mark.parametrize("shape", SHAPES[:2])
def test_sampled_voxels_follow_the_interpolated_map(shape, rng):
    context = decoded(rng, [0.5])._replace(shape=jnp.array([shape]))
    voxels = np.asarray(sample(model(max_fixations=1), context, 100_000).positions_vox[0, :, 0], int)
    counts = np.bincount(np.ravel_multi_index(voxels.T, shape), minlength=np.prod(shape))
    assert stats.chisquare(counts, 100_000 * plain.voxel_map(context.cell_logits, GRID, shape).ravel()).pvalue > 0.001


def test_lengths_follow_the_running_maximum_of_stop_and_durations_are_positive(rng):
    paths = sample(model(), decoded(rng, [0.3, 0.1, 0.4, 0.2, 0.7, 0.9], mean=0.05, std=0.3), 40_000)
    np.testing.assert_allclose(np.bincount(paths.lengths[0]) / 40_000, [0, 0.1, 0.3, 0, 0.3, 0.2, 0.1], atol=0.01)
    assert paths.durations_s.min() > 0


@pytest.mark.parametrize("length", [2, 9])
@pytest.mark.parametrize("duration_loss", ["l1", "log_normal"])
def test_the_loss_follows_equations_7_and_9(length, duration_loss, rng):
    stop = np.array([0.1, 0.2, 0.5, 0.6, 0.7, 0.9])
    context = decoded(rng, stop, std=1e-7 if duration_loss == "l1" else 0.5)
    voxels, durations = rng.integers(0, SHAPES[0], (6, 3)), rng.uniform(0.1, 1, 6)
    paths = Paths(
        jnp.asarray(voxels[None, None], jnp.float32),
        jnp.asarray(durations[None, None]),
        jnp.array([[length]]),
        jnp.zeros((1, 1), int),
    )
    terms = jax.jit(CTSearcher.loss)(
        model(duration_loss=duration_loss), context, Batch({}, paths, jnp.zeros(1, jnp.uint32))
    )
    targets = [
        (1 - stop[i]) * plain.voxel_map(context.cell_logits[0, i], GRID, SHAPES[0])[tuple(voxels[i])]
        if i < length
        else stop[i]
        for i in range(6)
    ]
    errors = (
        np.abs(durations - 0.4) if duration_loss == "l1" else -stats.lognorm.logpdf(durations, 0.5, scale=np.exp(0.4))
    )
    assert terms["cross_entropy"][0, 0] == pytest.approx(-np.log(targets).mean(), rel=1e-5)
    assert terms["duration"][0, 0] == pytest.approx(errors[:length].sum() / 6, rel=1e-4)


def test_log_prob_is_that_of_the_sampler(rng):
    context = decoded(rng, [0.3, 0.1, 0.4, 0.2, 0.7, 0.9])
    paths = Paths(jnp.ones((1, 1, 6, 3)), jnp.full((1, 1, 6), 0.5), jnp.array([[2]]), jnp.zeros((1, 1), int))
    voxels = [plain.voxel_map(context.cell_logits[0, step], GRID, SHAPES[0])[1, 1, 1] for step in range(2)]
    expected = np.log(0.3) + np.log(voxels).sum() + 2 * stats.norm.logpdf(0.5, 0.4, 0.1)
    assert jax.jit(CTSearcher.log_prob)(model(), context, paths)[0, 0] == pytest.approx(expected, rel=1e-5)


def test_without_the_positional_encoding_cells_are_interchangeable(rng):
    features = rng.normal(size=(1, *GRID, 7)).astype(np.float32)
    for encoded in (False, True):
        network = model(positional_encoding=encoded)
        encode = jax.jit(
            lambda each, network=network: network.encode(
                {"features": each, "shape": np.array([SHAPES[0]])}, None
            ).cell_logits.reshape(6, *GRID)
        )
        assert np.allclose(encode(features), encode(features[:, ::-1])[:, ::-1], atol=1e-5) != encoded
