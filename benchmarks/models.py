"""Each model at its published size, on a 512x512x186 CT: an optimiser step on one volume, and one scanpath.

    python benchmarks/models.py CT.nii.gz [PRESET ...]

Each preset is a process of its own. The CT is resampled, and all weights but RoBERTa's are seeded. Times include
compilation. An untrained model stops at random, so the length that it drew is given too.
"""

import subprocess
import sys
import tempfile
import time

import jax
import numpy as np
from networks import write_inputs
from timing import peak_gb, print_table

from ctsearcher_jax import read_volume
from ctsearcher_jax.data import readers
from ctsearcher_jax.data.phantom import Phantom
from ctsearcher_jax.encoders import FeatureExtractor, load_encoder
from ctsearcher_jax.models import Batch, Init, Paths, build_model
from ctsearcher_jax.models.language.texts import Texts
from ctsearcher_jax.models.language.tokens import Tokenizers
from ctsearcher_jax.runtime import compute_dtype
from ctsearcher_jax.scanpath import Scanpath
from ctsearcher_jax.settings import load_config
from ctsearcher_jax.training.mesh import Layout
from ctsearcher_jax.training.run import Predictor
from ctsearcher_jax.training.step import Learner, Trainer

PRESETS = ("pathgan", "hat", "gazeformer", "gazeformer_isp", "ct_searcher_ct_vit")


def measure(path: str, preset: str) -> None:
    config, volume, rng = (
        load_config(preset, {"encoder.weights": "random"}),
        read_volume(path),
        np.random.default_rng(0),
    )
    encoder, geometry = load_encoder(config.encoder, compute_dtype("auto")), volume.geometry
    names = ("1", "2") * config.model.knows_readers
    model = build_model(config.model, encoder.signature(names), Init(0, encoder.dtype))
    model.load_pretrained()
    clock = [time.perf_counter()]
    inputs = FeatureExtractor(encoder).inputs(model.input_names, volume)
    clock.append(time.perf_counter())

    truth = Scanpath(np.tile(readers.scan(Phantom.random(rng), geometry.shape, rng), (9, 1))[:222], geometry, "", "1")
    example = Batch(inputs | {"shape": np.int32(geometry.shape)}, Paths.of([truth], 1, 400, names), np.uint32(0))
    layout, learner = Layout.of(config.system, 1), Learner(model)
    trainer = Trainer.of(learner, model.objectives("train"), config.train, 10, layout)
    batch = layout.put_batch(jax.tree.map(lambda each: each[None], (example, np.int32(0))))
    assert np.isfinite(trainer.step(trainer.initial_state(learner), *batch)[1]["loss"])
    clock.append(time.perf_counter())

    predictor = Predictor(model, Texts(model.config, Tokenizers(), names, of_images=False))
    (scanpath,) = predictor.sample(predictor.encode(inputs, geometry), geometry, "", [None], 0, 1.0)
    print(preset, *np.diff([*clock, time.perf_counter()]).round(1), len(scanpath), round(peak_gb(), 1))


if sys.argv[1] == "--measure":
    measure(*sys.argv[2:])
else:
    with tempfile.TemporaryDirectory() as folder:
        write_inputs(sys.argv[1], folder)
        command = [sys.executable, __file__, "--measure", f"{folder}/ct.nii.gz"]
        rows = [subprocess.check_output([*command, preset], text=True).split() for preset in sys.argv[2:] or PRESETS]
    print_table(["Preset", "Features, s", "Step, s", "Sample, s", "Fixations", "Peak GB"], rows)
