"""CT-Searcher's decoder on the features of osie_ar.py: what is left without history.

    python -m ctsearcher_jax.main --config osie_ct_searcher --config.data.dir=OSIE/data

For a laptop's CPU. Its scores are in docs/models.md.
"""

from ml_collections import ConfigDict

from ctsearcher_jax.config import Config, Dinov2Config, default_config


def get_config() -> ConfigDict:
    return default_config(
        Config(encoder=Dinov2Config()),
        data={"dataset": "osie", "mirror": True},
        model={
            "max_fixations": 16,
            "width": 72,
            "heads": 2,
            "encoder_layers": 1,
            "decoder_layers": 2,
            "feed_forward_width": 128,
            "mlp_width": 128,
            "duration_loss": "log_normal",
        },
        train={"epochs": 8, "learning_rate": 2e-3, "weight_decay": 0.1, "max_gradient_norm": 1.0, "validations": 8},
        evaluation={"protocols": ("gazexplain",), "samples": 1, "paired": True, "seeds": 3},
    )
