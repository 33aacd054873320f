"""Gazeformer in 3D, with the original's sizes and its three constant learning rates.

    python -m ctsearcher_jax.main --config gazeformer --config.data.dir=CT-ScanGaze

For a GPU or TPU. CT-ScanGaze reports ScanMatch 0.062. We have not had the data to check that.
"""

from ml_collections import ConfigDict

from ctsearcher_jax.config import Config, GazeformerConfig, default_config


def get_config() -> ConfigDict:
    return default_config(
        Config(model=GazeformerConfig()),
        train={"epochs": 200, "batch_size": 32, "weight_decay": 1e-4, "schedule": "constant"},
    )
