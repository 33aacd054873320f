"""CT-Searcher on CT-ViT's features, as in the paper's Table II. The weights are gated, and CC BY-NC-SA 4.0.

    python -m ctsearcher_jax.main --config ct_searcher_ct_vit --config.data.dir=CT-ScanGaze

For a GPU or TPU. It pretrains as ct_searcher does. We have not had the data or the weights to score it.
"""

from ml_collections import ConfigDict

from ctsearcher_jax.config import Config, CTViTConfig, default_config


def get_config() -> ConfigDict:
    return default_config(Config(encoder=CTViTConfig()), pretrain={"steps": 50_000})
