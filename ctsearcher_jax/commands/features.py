"""`ctsearcher features`."""

import dataclasses
from collections.abc import Sequence

from tqdm import tqdm

from ctsearcher_jax.commands.shared import plan_outputs
from ctsearcher_jax.config import SwinConfig
from ctsearcher_jax.encoders import FeatureExtractor, load_encoder
from ctsearcher_jax.encoders.features import write_array
from ctsearcher_jax.errors import located
from ctsearcher_jax.io import read_volume
from ctsearcher_jax.runtime import compute_dtype


def run(
    volumes: Sequence[str],
    weights: str,
    out: str,
    grid: tuple[int, int, int] | None,
    precision: str,
    any_intensities: bool,
    overwrite: bool,
) -> None:
    plan = plan_outputs(volumes, out, (".npy",), overwrite)
    config = SwinConfig(weights=weights)
    extractor = FeatureExtractor(
        load_encoder(dataclasses.replace(config, grid=grid or config.grid), compute_dtype(precision))
    )
    with tqdm(plan.items(), "Extracting features", unit="volume") as bar:
        for path, (output,) in bar:
            volume = read_volume(path)
            with located(path):
                volume.check_intensities(any_intensities)
                write_array(output, extractor.on_grid(volume) if grid else extractor.native(volume))
