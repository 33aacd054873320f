"""HAT in 3D, with the original's sizes. A step has 8 volumes, and 4 examples from each scanpath.

    python -m ctsearcher_jax.main --config hat --config.data.dir=CT-ScanGaze

For a GPU or TPU. CT-ScanGaze reports ScanMatch 0.017. We have not had the data to check that.
"""

from ml_collections import ConfigDict

from ctsearcher_jax.config import Config, HATConfig, SwinConfig, default_config


def get_config() -> ConfigDict:
    return default_config(
        Config(model=HATConfig(), encoder=SwinConfig(fine_grid=(128, 128, 48))),
        train={"steps": 40_000, "betas": (0.9, 0.999), "epsilon": 1e-8},
        system={"microbatch": 1},
    )
