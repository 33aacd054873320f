"""Our side of the network benchmarks, through the functions that training and prediction use."""

from collections.abc import Callable

import jax
import numpy as np

from ctsearcher_jax import Geometry, read_volume
from ctsearcher_jax.config import RANDOM_WEIGHTS, CTSearcherConfig, StageConfig, SwinConfig, SystemConfig
from ctsearcher_jax.encoders import FeatureExtractor, load_encoder
from ctsearcher_jax.models import Batch, Init, Paths, Signature, build_model
from ctsearcher_jax.runtime import compute_dtype
from ctsearcher_jax.training.mesh import Layout
from ctsearcher_jax.training.run import Predictor
from ctsearcher_jax.training.step import Learner, Trainer

GEOMETRY = Geometry((512, 512, 186))


def searcher_job(job: str, side: int, batch_size: int) -> Callable[[], object]:
    rng, grid = np.random.default_rng(0), (side, side, side)
    model = build_model(CTSearcherConfig(), Signature(grid, 768), Init(0, compute_dtype("auto")))
    features = rng.normal(size=(*grid, 768)).astype(np.float16)
    if job == "forward":
        predictor, inputs = Predictor(model), {"features": jax.device_put(features)}
        return lambda: jax.block_until_ready(predictor.encode(inputs, GEOMETRY))

    layout, learner = Layout.of(SystemConfig(), batch_size), Learner(model)
    trainer = Trainer.of(learner, model.objectives("train"), StageConfig(), 1000, layout)
    state = trainer.initial_state(learner)
    positions = rng.uniform(0, 185, (1, 1, 400, 3)).astype(np.float32)
    paths = Paths(positions, np.full((1, 1, 400), 0.4, np.float32), np.int32([[222]]), np.int32([[0]]))
    batch = Batch({"features": features[None], "shape": np.int32([GEOMETRY.shape])}, paths, np.uint32([0]))
    batch, requests = layout.put_batch(jax.tree.map(lambda row: row.repeat(batch_size, 0), (batch, np.int32([0]))))

    def step() -> None:
        nonlocal state
        state, _ = jax.block_until_ready(trainer.step(state, batch, requests))

    return step


def features_job() -> Callable[[str], object]:
    extract = FeatureExtractor(load_encoder(SwinConfig(weights=RANDOM_WEIGHTS), compute_dtype("auto")))
    return lambda path: extract(read_volume(path))


def device_peak_gb() -> float | None:
    statistics = jax.local_devices()[0].memory_stats()
    return statistics and statistics["peak_bytes_in_use"] / 1e9
