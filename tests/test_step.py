import dataclasses

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from flax import nnx

from ctsearcher_jax.config import CTSearcherConfig, ReinforceConfig, StageConfig, SystemConfig
from ctsearcher_jax.metrics import PROTOCOLS
from ctsearcher_jax.models import Batch, CTSearcher, Init, Objective, ParameterGroup, Paths, Signature
from ctsearcher_jax.training.flops import model_flops
from ctsearcher_jax.training.mesh import Layout
from ctsearcher_jax.training.reinforcement import self_critical
from ctsearcher_jax.training.step import Learner, Trainer, learning_rate_schedule

CONFIG = CTSearcherConfig(
    width=12, heads=2, encoder_layers=1, decoder_layers=1, feed_forward_width=8, mlp_width=10, max_fixations=4
)


def learner_of(config=CONFIG):
    return Learner(CTSearcher(config, Signature((2, 3, 4), 7), Init(0)))


@pytest.fixture
def batch(rng):
    positions, durations = (
        rng.uniform(0, 5, (4, 2, 4, 3)).astype(np.float32),
        rng.uniform(0.1, 0.3, (4, 2, 4)).astype(np.float32),
    )
    paths = Paths(
        positions, durations, np.array([[3, 4], [2, 0], [0, 0], [9, 1]], np.int32), np.zeros((4, 2), np.int32)
    )
    inputs = {
        "features": rng.normal(size=(4, 2, 3, 4, 7)).astype(np.float16),
        "shape": np.tile(np.int32([20, 30, 14]), (4, 1)),
    }
    return Batch(inputs, paths, np.arange(4, dtype=np.uint32))


def run_steps(learner, batch, steps, microbatch=4, objectives=None, learning_rate=1e-2):
    layout = Layout.of(SystemConfig(microbatch=microbatch), 4)
    trainer = Trainer.of(
        learner,
        objectives or learner.model.objectives("train"),
        StageConfig(learning_rate=learning_rate, weight_decay=0),
        steps,
        layout,
    )
    state, history = trainer.initial_state(learner), []
    for step in range(steps):
        state, scalars = trainer.step(
            state,
            layout.put_batch(batch._replace(seeds=batch.seeds + 4 * step)),
            layout.put_batch(np.zeros(4, np.int32)),
        )
        history.append({name: float(value) for name, value in scalars.items()})
    nnx.update(learner, state.variables)
    return history


def test_accumulation_remat_and_padding_leave_the_step_unchanged(batch):
    expected = run_steps(learner_of(), batch, 3)
    noisy = batch.paths._replace(
        positions_vox=np.where(batch.paths.is_fixation[..., None], batch.paths.positions_vox, 11)
    )
    found = run_steps(learner_of(dataclasses.replace(CONFIG, remat=True)), batch._replace(paths=noisy), 3, microbatch=1)
    assert expected[-1]["loss"] < expected[0]["loss"]
    for step in range(3):
        assert found[step] == pytest.approx(expected[step], rel=1e-4)


def test_self_critical_training_raises_the_reward(batch):
    history = run_steps(
        learner_of(), batch, 60, objectives=(self_critical(ReinforceConfig(samples=8), PROTOCOLS["standard"]),)
    )
    rewards = [-scalars["negative_reward"] for scalars in history]
    assert np.mean(rewards[-10:]) > np.mean(rewards[:5]) + 0.1


class Rivals(nnx.Module):
    def __init__(self):
        self.fast, self.slow, self.critic, self.unused = (nnx.Param(np.zeros((), np.float32)) for _ in range(4))
        self.calls = nnx.BatchStat(np.zeros((), np.float32))

    def encode(self, inputs, seeds):
        self.calls[...] += 1


def test_objectives_have_their_own_optimisers_rates_and_statistics(batch):
    def loss(sign):
        return lambda model, _, batch: {
            "term": sign * (model.fast + model.slow + model.critic + model.unused) * jnp.ones(batch.paths.lengths.shape)
        }

    groups = ParameterGroup(nnx.PathContains("fast")), ParameterGroup(nnx.PathContains("slow"), 0.1)
    learner = Learner(Rivals())
    run_steps(
        learner,
        batch,
        1,
        2,
        (Objective(loss(1), groups), Objective(loss(-1), (ParameterGroup(nnx.PathContains("critic")),))),
        learning_rate=1.0,
    )
    values = [float(getattr(learner.model, name)[...]) for name in ("fast", "slow", "critic", "unused", "calls")]
    assert values == pytest.approx([-1, -0.1, 1, 0, 4], rel=1e-4)


def test_the_schedule_warms_up_and_decays_over_the_real_number_of_steps():
    schedule = learning_rate_schedule(StageConfig(learning_rate=8.0, warmup_share=0.2), 10)
    np.testing.assert_allclose([schedule(step) for step in (0, 1, 2, 9)], [4, 8, 64 / 9, 8 / 9], rtol=1e-6)


def test_model_flops_equal_a_count_by_hand(batch):
    learner, cells, queries, width = learner_of(), 25, 4, 12
    layer = 4 * width**2 + 2 * width * 8
    encoder = cells * (7 * 10 + 10 * width + layer + 2 * cells * width)
    decoder = queries * (layer + 2 * queries * width + 2 * width**2 + 2 * cells * width) + cells * 2 * width**2
    softmax_totals = 2 * (cells**2 + queries**2 + queries * cells)  # A column of ones for each head.
    heads = softmax_totals + queries * (width**2 + cells * width + 2 * (width * 10 + 10))
    assert model_flops(
        learner, learner.model.objectives("train"), jax.tree.map(lambda each: each[None], batch)
    ) == 6 * (encoder + decoder + heads)
