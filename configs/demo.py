"""A small CT-Searcher on simulated scans and readers, with a random encoder and no download.

    python -m ctsearcher_jax.main --config demo

For a laptop's CPU. Its time is in docs/training.md, and its scores in docs/models.md.
"""

from ml_collections import ConfigDict

from ctsearcher_jax.config import SMALL_RANDOM_SWIN, Config, default_config


def get_config() -> ConfigDict:
    return default_config(
        Config(encoder=SMALL_RANDOM_SWIN),
        data={"dataset": "ct_scan_gaze_simulated/original"},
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
        train={"epochs": 16, "learning_rate": 2e-3, "max_gradient_norm": 1.0, "validations": 8},
        evaluation={"samples": 5},
        system={"microbatch": 2},
    )
