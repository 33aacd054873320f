"""`ctsearcher predict`."""

import logging
from collections.abc import Sequence
from typing import Any

import numpy as np
from tqdm import tqdm

from ctsearcher_jax import files
from ctsearcher_jax.commands.shared import plan_outputs
from ctsearcher_jax.io import read_volume, write_scanpaths, write_volume
from ctsearcher_jax.settings import load_preset
from ctsearcher_jax.training.run import load_run
from ctsearcher_jax.viz.heatmap import HEATMAP_STEP, heatmap
from ctsearcher_jax.viz.viewer import viewer_page

_log = logging.getLogger(__name__)


def run(
    run: str,
    volumes: Sequence[str],
    out: str,
    samples: int,
    seed: int,
    model_file: str | None,
    overwrite: bool,
    **sampling: Any,
) -> None:
    if model_file:
        load_preset(model_file)
    trained = load_run(run)
    plan = plan_outputs(volumes, out, (".csv", "_heatmap.nii.gz", ".html"), overwrite)
    for path, (table_path, heatmap_path, page_path) in tqdm(plan.items(), "Predicting", unit="volume"):
        volume = read_volume(path)
        scanpaths = trained.predict(volume, max(samples, trained.model.samples_at_once), seed, **sampling)
        description = f"Predicted, seed {seed}. The table has the first {samples} of {len(scanpaths)} samples."
        page = viewer_page(volume, {"model": scanpaths}, trained.card.caveats, description=description)
        write_volume(heatmap_path, heatmap(scanpaths), np.uint16, HEATMAP_STEP)
        files.write_text(page_path, page)
        write_scanpaths(table_path, scanpaths[:samples], trained.card.simulated)
        _log.info("Wrote %s, %s and %s", table_path, heatmap_path.name, page_path.name)
    for caveat in trained.card.caveats:
        _log.info(caveat)
