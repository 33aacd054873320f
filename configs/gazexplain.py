"""GazeXplain, co-trained on its four datasets: 8 supervised epochs, then 2 of self-critical training.

    python -m ctsearcher_jax.main --config gazexplain --config.data.dir=GazeXplain

For a GPU or TPU. Its paper reports ScanMatch 0.380 and CIDEr-R 48.6 on OSIE. We have not had the data to check that.
"""

from ml_collections import ConfigDict

from ctsearcher_jax.config import Config, GazeXplainConfig, ResNetConfig, default_config


def get_config() -> ConfigDict:
    # Each step has 32 scanpaths, as in the paper: 2 of each of 16 images. So 6 of our epochs show about as many as one.
    stage = {"paths_per_volume": 2, "weight_decay": 5e-5, "betas": (0.9, 0.999), "epsilon": 1e-8}
    return default_config(
        Config(encoder=ResNetConfig(), model=GazeXplainConfig()),
        data={"dataset": "osie", "cotrain": ("air_d", "coco_search18/present", "coco_search18/absent")},
        train=stage | {"epochs": 48, "batch_size": 16, "warmup_share": 0.125, "validations": 8},
        reinforce=stage | {"epochs": 12, "batch_size": 8, "warmup_share": 0.0, "validations": 2},
        evaluation={"protocols": ("gazexplain",), "samples": 1, "paired": True},
    )
