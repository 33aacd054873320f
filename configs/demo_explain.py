"""The demo's CT-Searcher with a small language decoder, which learns to name the structure under each fixation.

    python -m ctsearcher_jax.main --config demo_explain

For a laptop's CPU, on simulated data. Its time and scores are in docs/explanations.md.
"""

from ml_collections import ConfigDict

from ctsearcher_jax.config import RANDOM_WEIGHTS
from ctsearcher_jax.settings import load_preset


def get_config() -> ConfigDict:
    config = load_preset("demo").get_config()
    language = {
        "weights": RANDOM_WEIGHTS,
        "width": 48,
        "heads": 2,
        "layers": 1,
        "max_tokens": 10,
        "paths": 2,
        "fixations": 32,
    }
    config.update(
        data={"dataset": "ct_scan_gaze_explained_simulated/original"},
        model={"max_fixations": 112, "language": language | {"enabled": True}},
        evaluation={"protocols": ("standard",)},
    )
    return config
