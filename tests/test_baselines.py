import dataclasses

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from flax import nnx

from ctsearcher_jax.config import (
    GazeformerConfig,
    GazeformerISPConfig,
    HATConfig,
    PathGANConfig,
    StageConfig,
    SystemConfig,
)
from ctsearcher_jax.models import HAT, Batch, Init, Paths, Signature, build_model, state, step_maps
from ctsearcher_jax.models.attention import attention
from ctsearcher_jax.training.mesh import Layout
from ctsearcher_jax.training.reinforcement import divergence
from ctsearcher_jax.training.step import Learner, Trainer

SHAPE, LENGTHS = np.array([24, 30, 18]), [[3], [5]]
SIGNATURE = Signature((4, 5, 3), 7, ("a", "b"), (8, 10, 6), 9)
SIZES = {
    "max_fixations": 6,
    "width": 24,
    "heads": 2,
    "feed_forward_width": 24,
    "encoder_layers": 1,
    "decoder_layers": 1,
}
HAT_CONFIG = HATConfig(**SIZES, cells=(2, 2, 2), greedy=True, prefixes=5)
CONFIGS = [
    PathGANConfig(
        max_fixations=6, width=32, layers=1, discriminator_widths=(4, 4), dropout=0, noise=0.01, l2_weight=100
    ),
    HAT_CONFIG,
    GazeformerConfig(**SIZES, dropouts=(0, 0, 0), rate_scales=(1, 1)),
    GazeformerISPConfig(**SIZES, dropouts=(0, 0, 0), reader_width=4, maps=2),
]


@pytest.fixture
def batch(rng):
    cells = np.array([np.unravel_index(rng.permutation(60)[:6], SIGNATURE.grid) for _ in range(2)]).swapaxes(1, 2)
    positions = (6 * cells + rng.integers(2, 4, cells.shape)).astype(np.float32)[:, None]
    paths = Paths(
        positions, rng.uniform(0.2, 0.9, (2, 1, 6)).astype(np.float32), np.int32(LENGTHS), np.int32([[1], [2]])
    )
    inputs = {
        "features": rng.normal(size=(2, *SIGNATURE.grid, 7)).astype(np.float16),
        "fine_features": rng.normal(size=(2, *SIGNATURE.fine_grid, 9)).astype(np.float16),
        "shape": np.tile(SHAPE, (2, 1)).astype(np.int32),
    }
    return Batch(inputs, paths, np.arange(2, dtype=np.uint32))


def drawn(model, batch):
    def sample(graph, variables):
        model = nnx.merge(graph, variables)
        keys = jax.random.split(jax.random.key(0), (2, 1))
        return model.sample(model.encode(batch.inputs, None), keys, jnp.asarray(batch.paths.readers), 0.5)

    return jax.jit(sample, static_argnums=0)(*state.for_inference(model))


@pytest.mark.parametrize("config", CONFIGS, ids=lambda config: config.name)
def test_each_model_overfits_two_examples(config, batch):
    learner, layout = Learner(build_model(config, SIGNATURE, Init(0))), Layout.of(SystemConfig(microbatch=2), 2)
    stage, steps = StageConfig(learning_rate=1e-2, weight_decay=0, max_gradient_norm=1), 700
    trainer = Trainer.of(learner, learner.model.objectives("train"), stage, steps, layout)
    trained, requests = trainer.initial_state(learner), layout.put_batch(np.zeros(2, np.int32))
    for step in range(steps):
        trained, _ = trainer.step(trained, layout.put_batch(batch._replace(seeds=batch.seeds + 2 * step)), requests)
    nnx.update(learner, trained.variables)
    paths, seen = drawn(learner.model, batch), np.asarray(batch.paths.is_fixation)
    assert paths.lengths.tolist() == LENGTHS
    # A map spreads a cell's mass over its 6 voxels. Chance would be off by 8.
    assert np.abs(paths.positions_vox - batch.paths.positions_vox)[seen].mean() < 2.5
    if config.predicts_durations:
        assert np.abs(paths.durations_s - batch.paths.durations_s)[seen].mean() < 0.08


def test_hat_sees_no_later_fixation_and_never_returns(batch):
    model = HAT(dataclasses.replace(HAT_CONFIG, inhibition_deg=6.0), SIGNATURE, Init(0))
    model.stop_head.rest.second.bias.set_value(np.float32([-50]))
    cells = jnp.asarray(batch.paths.positions_vox // 3, jnp.int32)
    step = jax.jit(lambda model, cells: model._next(model.encode(batch.inputs, None), cells, jnp.full((2, 1), 2))[0])
    np.testing.assert_allclose(step(model, cells), step(model, cells.at[:, :, 2:].set(0)), atol=1e-5)
    assert np.abs(step(model, cells) - step(model, cells.at[:, :, 1].set(0))).max() > 1e-3
    shares = np.asarray(drawn(model, batch).shares(jnp.asarray(batch.inputs["shape"])))[0, 0]
    assert np.linalg.norm(shares[:, None] - shares, axis=-1)[np.triu_indices(6, 1)].min() > 5.9 / 32


def test_masked_keys_are_as_good_as_absent(rng):
    query, key, value = (jnp.asarray(rng.normal(size=(1, 7, 2, 8)), jnp.float32) for _ in range(3))
    np.testing.assert_allclose(
        attention(query, key, value, False, jnp.float32, jnp.arange(7)[None] < 4),
        attention(query, key[:, :4], value[:, :4], False, jnp.float32),
        atol=1e-5,
    )


def test_lengths_by_hazard_follow_a_case_worked_by_hand():
    log_probs = step_maps.lengths_by_hazard(jax.scipy.special.logit(jnp.array([[0.9, 0.5, 0.2]])))
    np.testing.assert_allclose(np.exp(log_probs), [[0, 0.5, 0.1, 0.4]], atol=1e-6)


def test_divergence_follows_its_definition_and_needs_two_readers_in_each_group():
    groups = jnp.array([[1, 1, 2, 2], [1, 1, 2, 0]])
    readers = jnp.broadcast_to(jnp.where(groups[0, :, None] == groups[0], 0.6, 0.3) + 0.4 * jnp.eye(4), (2, 2, 4, 4))
    sampled = jnp.broadcast_to(jnp.array([[0.5, 0.3, 0.2, 0.4]] * 2), (2, 2, 2, 4))
    found = divergence(sampled, readers, jnp.array([[1, 2]] * 2), groups)
    np.testing.assert_allclose(found, [[abs(0.1 - 0.3), abs(-0.1 - 0.3)], [0, 0]], atol=1e-6)
