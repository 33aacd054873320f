"""A small GazeXplain on OSIE alone, with the sentences that `ctsearcher annotate` has written.

    python -m ctsearcher_jax.main --config osie_gazexplain --config.data.dir=OSIE/data --config.data.scanpaths=said.csv

For a laptop's CPU. Its time and scores are in docs/explanations.md.
"""

from ml_collections import ConfigDict

from ctsearcher_jax.config import RANDOM_WEIGHTS, Config, Dinov2Config, GazeXplainConfig, default_config


def get_config() -> ConfigDict:
    return default_config(
        Config(encoder=Dinov2Config(), model=GazeXplainConfig()),
        data={"dataset": "osie"},
        model={
            "width": 96,
            "heads": 2,
            "feed_forward_width": 128,
            "encoder_layers": 1,
            "decoder_layers": 2,
            "dropouts": (0.1, 0.1, 0.1),
            "answers": 0,
            "text": {"weights": RANDOM_WEIGHTS, "width": 16, "heads": 1, "layers": 0, "max_tokens": 12},
            "language": {
                "weights": RANDOM_WEIGHTS,
                "width": 96,
                "heads": 2,
                "layers": 2,
                "max_tokens": 16,
                "dropout": 0.2,
                "paths": 2,
                "fixations": 8,
            },
        },
        train={"epochs": 12, "learning_rate": 1.5e-3, "weight_decay": 0.1, "max_gradient_norm": 1.0, "validations": 12},
        reinforce={
            "epochs": 2,
            "learning_rate": 1e-4,
            "paths_per_volume": 4,
            "max_gradient_norm": 1.0,
            "validations": 2,
        },
        evaluation={"protocols": ("gazexplain",), "samples": 1, "paired": True, "seeds": 3},
        system={"microbatch": 2},
    )
