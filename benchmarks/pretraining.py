"""What synthetic pretraining does for a small fine-tuning set, all on simulated data.

    python benchmarks/pretraining.py

The X-ray-to-CT network, the X-rays and the CT readings each come from phantoms of their own.
"""

import json
import tempfile
from pathlib import Path

from timing import print_table

from ctsearcher_jax import cli, main
from ctsearcher_jax.data.simulation import simulate_reflacx, simulate_release
from ctsearcher_jax.evaluation.tables import formatted

METRICS = ("information_gain_bits", "scanmatch", "nss")

with tempfile.TemporaryDirectory() as folder:
    simulate_release(f"{folder}/scans", 100, seed=2)
    simulate_reflacx(f"{folder}/gaze", 200)
    scans = map(str, Path(f"{folder}/scans/cts").iterdir())
    cli.main(["xray-train", *scans, "--out", f"{folder}/network", "--size", "32", "--steps", "1000"])
    cli.main(
        ["xray-to-ct", f"{folder}/network", f"{folder}/gaze/xrays", f"--gaze={folder}/gaze", f"--out={folder}/gaze/cts"]
    )
    rows = []
    for steps in (0, 400):
        settings = {"data.num_recordings": 15, "evaluation.folds": 3, "evaluation.protocols": "standard"}
        settings |= {"train.steps": 80, "system.cache_dir": f"{folder}/cache"}
        settings |= {"pretrain.steps": steps, "pretrain.learning_rate": 2e-3, "pretrain.data.dir": f"{folder}/gaze"}
        overrides = (f"--config.{key}={value}" for key, value in settings.items())
        main.main(["--config", "demo", "--workdir", f"{folder}/{steps}", *overrides])
        scores = json.loads(Path(f"{folder}/{steps}/results.json").read_text())["standard"]["model"]
        rows.append([steps, *(formatted(scores[metric]) for metric in METRICS)])
    print_table(["Pretraining steps", *METRICS], rows)
