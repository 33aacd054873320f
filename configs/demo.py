"""A small CT-Searcher on simulated scans and readers, with a random encoder and no download.

    python -m ctsearcher_jax.main --config demo

For a laptop's CPU. Its time and scores are in docs/training.md.
"""

from ml_collections import ConfigDict

from ctsearcher_jax.config import RANDOM_WEIGHTS, default_config


def get_config() -> ConfigDict:
    return default_config(
        data={"dataset": "ct_scan_gaze_simulated/original"},
        encoder={
            "weights": RANDOM_WEIGHTS,
            "feature_size": 16,
            "heads": (1, 2),
            "attention_window": 4,
            "window": 64,
            "input_shape": (64, 64, 64),
            "grid": (8, 8, 8),
        },
        model={
            "width": 72,
            "heads": 2,
            "encoder_layers": 1,
            "decoder_layers": 2,
            "feed_forward_width": 96,
            "mlp_width": 96,
            "dropout": 0.1,
            "max_fixations": 96,
        },
        train={"epochs": 30, "learning_rate": 2e-3, "max_gradient_norm": 1.0, "validations": 6},
        evaluation={"samples": 5},
        system={"microbatch": 2},
    )
