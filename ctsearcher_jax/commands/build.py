"""`ctsearcher build`."""

import logging
from typing import Any

from etils.epath import Path

from ctsearcher_jax.config import DataConfig
from ctsearcher_jax.data.built import built_names
from ctsearcher_jax.data.datasets import build_dataset, open_dataset
from ctsearcher_jax.errors import InputError


def run(source: str | None, out: str, overwrite: bool, **settings: Any) -> None:
    config, folder = DataConfig(dir=source or "", **{key: value for key, value in settings.items() if value}), Path(out)
    if config.dataset in built_names(folder.expanduser()) and not overwrite:
        raise InputError(f"{out} already holds {config.dataset}. Choose another place, or pass --overwrite.")
    build_dataset(config, "data", folder.expanduser(), replace=overwrite)
    open_dataset(DataConfig(dataset=config.dataset, dir=out), "data", folder)
    logging.getLogger(__name__).info(
        "Built. In Python: tfds.data_source(%r, data_dir=%r). In a run: --config.data.dir=%s", config.dataset, out, out
    )
