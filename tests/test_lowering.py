"""The full-size programs lower for accelerators that are not here. This does not compile or run them."""

import functools

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from flax import nnx
from jax.sharding import AbstractMesh, AxisType

from ctsearcher_jax.config import CTSearcherARConfig, CTSearcherConfig, StageConfig, SwinConfig
from ctsearcher_jax.encoders import build_encoder
from ctsearcher_jax.metrics import PROTOCOLS, multimatch, reward, saliency
from ctsearcher_jax.models import Batch, Init, Paths, Signature, build_model
from ctsearcher_jax.runtime import lowering_for
from ctsearcher_jax.training.mesh import AXES, Layout
from ctsearcher_jax.training.step import Learner, Trainer

SIGNATURE, INIT = Signature((16, 16, 16), 768), Init(None, jnp.bfloat16)
on_accelerators = pytest.mark.parametrize("platform", ["tpu", "cuda"])


def like(*shape, dtype=jnp.float32, sharding=None):
    return jax.ShapeDtypeStruct(shape, dtype, sharding=sharding)


def lowered(function, platform, *arguments):
    with lowering_for("gpu" if platform == "cuda" else platform):
        exported = jax.export.export(jax.jit(lambda *each: jax.tree.leaves(function(*each))), platforms=[platform])(
            *arguments
        )
    assert "xla_cpu" not in exported.mlir_module()
    return exported


@pytest.mark.parametrize(("platform", "devices"), [("tpu", 32), ("tpu", 256), ("cuda", 8)])
def test_the_training_step_lowers(platform, devices):
    layout = Layout(AbstractMesh((devices // 4, 4), AXES, (AxisType.Auto,) * 2), 1)
    learner = Learner(build_model(CTSearcherConfig(), SIGNATURE, INIT))
    trainer = Trainer.of(learner, learner.model.objectives("train"), StageConfig(), 100, layout)
    state = jax.eval_shape(trainer.fresh_state, nnx.state(learner))
    state = jax.tree.map(
        lambda each, sharding: like(*each.shape, dtype=each.dtype, sharding=sharding),
        state,
        layout.state_shardings(state),
    )
    per_example = functools.partial(like, 1, devices, sharding=layout.batch_sharding)
    inputs = {"features": per_example(16, 16, 16, 768, dtype=jnp.float16), "shape": per_example(3, dtype=jnp.int32)}
    paths = Paths(per_example(1, 400, 3), per_example(1, 400), *[per_example(1, dtype=jnp.int32)] * 2)
    exported = lowered(
        trainer.uncompiled_step,
        platform,
        state,
        Batch(inputs, paths, per_example(dtype=jnp.uint32)),
        per_example(dtype=jnp.int32),
    )
    assert exported.nr_devices == devices
    assert ("tpu_custom_call" in exported.mlir_module()) == (platform == "tpu")
    sizes = [(each.size, np.prod(each.sharding.shard_shape(each.shape))) for each in jax.tree.leaves(state)]
    assert np.divide(*np.sum(sizes, axis=0)) > 3.9


@on_accelerators
@pytest.mark.parametrize("config", [CTSearcherConfig(), CTSearcherARConfig()], ids=lambda config: config.name)
def test_the_samplers_lower(config, platform):
    graph, variables = nnx.split(build_model(config, SIGNATURE, INIT))

    def sample(variables, features, shape):
        model = nnx.merge(graph, variables)
        context = model.encode({"features": features, "shape": shape}, None)
        return model.sample(context, jax.random.split(jax.random.key(0), (1, 100)), jnp.zeros((1, 100), int), 1.0)

    assert lowered(sample, platform, variables, like(1, 16, 16, 16, 768), like(1, 3, dtype=jnp.int32)).out_avals[
        0
    ].shape == (1, 100, 400, 3)


@on_accelerators
def test_the_encoder_lowers(platform):
    graph, variables = nnx.split(build_encoder(SwinConfig(), INIT))
    exported = lowered(
        lambda variables, volume: nnx.merge(graph, variables)(volume), platform, variables, like(512, 512, 192, 1)
    )
    assert exported.out_avals[0].shape == (16, 16, 6, 768)


@on_accelerators
def test_the_metric_kernels_lower(platform):
    integers, standard = functools.partial(like, dtype=jnp.int32), PROTOCOLS["standard"]

    def kernels(paths, shape, saccades, count, counts, cells):
        return (
            reward.scanmatch_matrix(paths, paths, shape, standard, True),
            multimatch.cheapest_path(saccades, count, saccades, count)[0],
            saliency.saliency_scores(counts, cells, count, counts.ravel(), standard),
        )

    arguments = (
        (like(3, 400, 3), like(3, 400), integers(3)),
        integers(3),
        like(384, 3),
        integers(),
        like(32, 32, 32),
        integers(512),
    )
    assert [each.shape for each in lowered(kernels, platform, *arguments).out_avals] == [(3, 3), (768, 2), (5,)]
