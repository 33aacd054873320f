"""GazeformerISP in 3D: 25 supervised epochs, then 15 of self-critical training.

    python -m ctsearcher_jax.main --config gazeformer_isp --config.data.dir=CT-ScanGaze

For a GPU or TPU. CT-ScanGaze reports ScanMatch 0.083. We have not had the data to check that.
"""

from ml_collections import ConfigDict

from ctsearcher_jax.config import Config, GazeformerISPConfig, default_config


def get_config() -> ConfigDict:
    return default_config(
        Config(model=GazeformerISPConfig()),
        train={"epochs": 25, "weight_decay": 5e-5, "warmup_share": 0.04},
        reinforce={"epochs": 15, "samples": 5, "weight_decay": 5e-5},
    )
