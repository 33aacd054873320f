"""CT-Searcher-AR on OSIE's photographs, with frozen DINOv2-small features and self-critical fine-tuning.

    python -m ctsearcher_jax.main --config osie_ar --config.data.dir=OSIE/data

For a laptop's CPU. Its time and scores are in docs/models.md.
"""

from ml_collections import ConfigDict

from ctsearcher_jax.config import Config, CTSearcherARConfig, Dinov2Config, default_config


def get_config() -> ConfigDict:
    return default_config(
        Config(encoder=Dinov2Config(), model=CTSearcherARConfig()),
        data={"dataset": "osie", "mirror": True},
        model={"max_fixations": 16, "feature_dropout": 0.4},
        train={"epochs": 9, "learning_rate": 3e-3, "weight_decay": 0.2, "max_gradient_norm": 1.0, "validations": 6},
        reinforce={"steps": 200, "samples": 2, "learning_rate": 3e-4, "validations": 2},
        evaluation={"protocols": ("gazexplain",), "samples": 1, "paired": True, "seeds": 3, "temperature": 0.7},
    )
