"""Gazeformer on OSIE's photographs, on the features of osie_ar.py, at a size for a CPU.

    python -m ctsearcher_jax.main --config osie_gazeformer --config.data.dir=OSIE/data

Its time and scores are in docs/baselines.md.
"""

from ml_collections import ConfigDict

from ctsearcher_jax.config import Config, Dinov2Config, GazeformerConfig, default_config


def get_config() -> ConfigDict:
    sizes = {"width": 96, "heads": 4, "feed_forward_width": 128, "encoder_layers": 1, "decoder_layers": 2}
    return default_config(
        Config(encoder=Dinov2Config(), model=GazeformerConfig(cells=(16, 12, 1))),
        data={"dataset": "osie", "mirror": True},
        model={"max_fixations": 16, "rate_scales": (1.0, 1.0), "dropouts": (0.1, 0, 0.1), **sizes},
        train={"epochs": 20, "learning_rate": 1e-3, "weight_decay": 0.1, "max_gradient_norm": 1.0, "validations": 10},
        evaluation={"protocols": ("gazexplain",), "samples": 1, "paired": True, "seeds": 3},
        system={"microbatch": 8},
    )
