"""Goes on training a finished run on other data. The run decides the encoder and the model.

    python -m ctsearcher_jax.main --config fine_tune --config.start_from=runs/published --config.data.dir=my_data

Its rate is half of the paper's, and has not been tuned on real data.
"""

from ml_collections import ConfigDict

from ctsearcher_jax.config import default_config


def get_config() -> ConfigDict:
    return default_config(start_from="RUN", train={"learning_rate": 5e-5, "max_gradient_norm": 1.0})
