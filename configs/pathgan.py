"""PathGAN in 3D, with the original's sizes and optimiser.

    python -m ctsearcher_jax.main --config pathgan --config.data.dir=CT-ScanGaze

For a GPU or TPU. CT-ScanGaze reports ScanMatch 0.012. We have not had the data to check that.
"""

from ml_collections import ConfigDict

from ctsearcher_jax.config import Config, PathGANConfig, default_config


def get_config() -> ConfigDict:
    return default_config(
        Config(model=PathGANConfig()),
        train={"epochs": 200, "batch_size": 40, "optimiser": "rmsprop", "schedule": "constant", "epsilon": 1e-8},
    )
