"""CT-Searcher on 32 chips over several hosts. Run the same command on each:

    python -m ctsearcher_jax.main --config ct_searcher_pod --workdir gs://BUCKET/runs/pod \\
        --config.data.dir=gs://BUCKET/CT-ScanGaze --config.pretrain.data.dir=gs://BUCKET/xray_gaze

It sees as many volumes as the paper's schedule, in batches four times as large, at twice the learning
rate. It has not been run on a pod; docs/pods.md has the launch commands and an estimate.
"""

from ml_collections import ConfigDict

from ctsearcher_jax.config import default_config


def get_config() -> ConfigDict:
    batches = {"batch_size": 32, "learning_rate": 2e-4}
    return default_config(pretrain={"steps": 12_500, **batches}, train=batches, system={"distributed": True, "fsdp": 4})
