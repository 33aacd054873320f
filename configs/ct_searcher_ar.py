"""CT-Searcher-AR on CT-ScanGaze, from the same frozen Swin UNETR features as CT-Searcher.

    python -m ctsearcher_jax.main --config ct_searcher_ar --config.data.dir=CT-ScanGaze

For one GPU, or a CPU once the features are cached. We have not had the data to tune or score it.
"""

from ml_collections import ConfigDict

from ctsearcher_jax.config import Config, CTSearcherARConfig, default_config


def get_config() -> ConfigDict:
    return default_config(
        Config(model=CTSearcherARConfig()),
        model={"feature_dropout": 0.3},
        train={"epochs": 30, "learning_rate": 3e-3, "weight_decay": 0.1, "max_gradient_norm": 1.0},
    )
