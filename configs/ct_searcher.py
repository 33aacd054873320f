"""CT-Searcher with the sizes and schedule of Pham et al. (2025), which are the defaults, and pretraining.

    python -m ctsearcher_jax.main --config ct_searcher --config.data.dir=CT-ScanGaze \\
        --config.pretrain.data.dir=xray_gaze

For a GPU or TPU. The paper reports ScanMatch 0.147 over five folds (--config.evaluation.folds=5).
We have not had the data to check that.
"""

from ml_collections import ConfigDict

from ctsearcher_jax.config import default_config


def get_config() -> ConfigDict:
    return default_config(pretrain={"steps": 50_000})
