"""Times and peak memory at the paper's sizes, through the commands that users run.

    python benchmarks/full_size.py CT.nii.gz [features] [train] [sampling] [input]

The CT is resampled to 512x512x186, and the encoder has seeded weights.
"""

import sys
import tempfile
from pathlib import Path

import numpy as np
from networks import write_inputs
from timing import alternate, print_table, whole_process

from ctsearcher_jax import Geometry
from ctsearcher_jax.config import CTSearcherARConfig
from ctsearcher_jax.data.simulation import simulate_release
from ctsearcher_jax.models import Init, Signature, build_model
from ctsearcher_jax.training.run import Predictor

CTSEARCHER, MAIN = Path(sys.executable).with_name("ctsearcher"), [sys.executable, "-m", "ctsearcher_jax.main"]
sys.path.append(str(Path(__file__).parents[1] / "tests"))


def train(workdir: Path, preset: str, settings: dict[str, object]) -> tuple[float, float]:
    return whole_process(
        [
            *MAIN,
            "--config",
            preset,
            "--workdir",
            workdir,
            *(f"--config.{key}={value}" for key, value in settings.items()),
        ]
    )


def features(folder: Path) -> list[list[object]]:
    command = [CTSEARCHER, "features", folder / "ct.nii.gz", "--weights", "random", "--out", folder]
    return [["`ctsearcher features`", *whole_process(command), ""]]


def paper_model(folder: Path) -> list[list[object]]:
    from helpers import logged

    simulate_release(folder / "release", 3)
    settings = {"data.dir": folder / "release", "encoder.weights": "random", "pretrain.steps": 0, "train.steps": 2}
    settings |= {"train.validations": 1, "system.log_every": 1}
    cost = train(folder / "paper", "ct_searcher", settings)
    step = f"{8 / logged(folder / 'paper', 'volumes_per_second')[2]:.1f} s a step"
    predict = [CTSEARCHER, "predict", folder / "paper", folder / "ct.nii.gz", "--out", folder]
    return [
        ["`ct_searcher`: 2 steps at batch 8, and evaluation", *cost, step],
        ["`ctsearcher predict` with it", *whole_process(predict), ""],
    ]


def sampling(_: Path) -> list[list[object]]:
    model, geometry = (
        build_model(CTSearcherARConfig(), Signature((16, 16, 16), 768), Init(0)),
        Geometry((512, 512, 186)),
    )
    model.stop_head.second.bias.set_value(np.float32([-100]))
    predictor, inputs = (
        Predictor(model),
        {"features": np.random.default_rng(0).normal(size=(16, 16, 16, 768)).astype(np.float16)},
    )

    def sample() -> None:
        scanpaths = predictor.sample(predictor.encode(inputs, geometry), geometry, "", [None] * 100, 0, 1.0)
        assert sum(map(len, scanpaths)) == 100 * 400

    return [["CT-Searcher-AR: 100 scanpaths of 400 steps at 16³, warm", alternate({"": sample}, rounds=3)[""], "", ""]]


def input_cost(folder: Path) -> list[list[object]]:
    """A small encoder gives features of the full size, 16³ x 768, to the model that steps fastest on them."""
    from helpers import logged

    rows = []
    for examples in (90, 900):
        settings = {
            "data.num_recordings": round(examples / 0.7 / 1.25),
            "encoder.feature_size": 384,
            "encoder.heads": 1,
            "encoder.window": 4,
        }
        settings |= {
            "encoder.bottleneck": False,
            "encoder.input_shape": "4,4,4",
            "encoder.grid": "16,16,16",
            "model.encoder_layers": 0,
        }
        settings |= {
            "train.steps": 120,
            "train.validations": 1,
            "evaluation.samples": 1,
            "evaluation.protocols": "standard",
        }
        cost = train(folder / str(examples), "demo_ar", settings)
        share = np.mean(list(logged(folder / str(examples), "input_share").values()))
        rows.append([f"Training on about {examples} full-size feature maps", *cost, f"input takes {share:.1%}"])
    return rows


def main() -> None:
    parts = {"features": features, "train": paper_model, "sampling": sampling, "input": input_cost}
    with tempfile.TemporaryDirectory() as folder:
        write_inputs(sys.argv[1], folder)
        rows = [row for name in sys.argv[2:] or parts for row in parts[name](Path(folder))]
    print_table(["Job", "Seconds", "Peak GB", ""], rows)


if __name__ == "__main__":
    main()
