"""CT-Searcher-AR on the demo's simulated data and random encoder. After the demo, this shows both models:

    python -m ctsearcher_jax.main --config demo_ar --config.evaluation.compare_with=runs/demo

For a laptop's CPU. Its scores are in docs/models.md.
"""

from ml_collections import ConfigDict

from ctsearcher_jax.config import SMALL_RANDOM_SWIN, Config, CTSearcherARConfig, default_config


def get_config() -> ConfigDict:
    return default_config(
        Config(encoder=SMALL_RANDOM_SWIN, model=CTSearcherARConfig()),
        data={"dataset": "ct_scan_gaze_simulated/original"},
        model={"max_fixations": 96},
        train={"epochs": 50, "learning_rate": 4e-3, "max_gradient_norm": 1.0, "validations": 8},
        evaluation={"samples": 16},
    )
