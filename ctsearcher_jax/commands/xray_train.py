"""`ctsearcher xray-train`."""

import logging
from collections.abc import Sequence

import numpy as np
from etils.epath import Path
from tqdm import tqdm

from ctsearcher_jax import files
from ctsearcher_jax.data.splits import split_recordings
from ctsearcher_jax.errors import InputError, located
from ctsearcher_jax.io import read_volume
from ctsearcher_jax.io.names import recording_of
from ctsearcher_jax.models import Init
from ctsearcher_jax.models.xray_to_ct import XrayToCt, as_cube
from ctsearcher_jax.training import xray_to_ct


def run(
    volumes: Sequence[str], out: str, size: int, steps: int, seed: int, any_intensities: bool, overwrite: bool
) -> None:
    if not overwrite:
        files.refuse_existing([Path(out) / xray_to_ct.CARD])
    XrayToCt(size, Init(None))  # Checks the size.
    recordings, cubes = [], []
    for path in tqdm(volumes, "Reading", unit="volume"):
        ct = read_volume(path)
        with located(path):
            if ct.affine is None:
                raise InputError("this is an image. The network learns from CTs, and projects its own X-rays.")
            ct.check_intensities(any_intensities)
        recordings.append(recording_of(ct.name))
        cubes.append(as_cube(ct, size).astype(np.float16))
    split_of = split_recordings(recordings, seed, (0, 0.1))
    train, held_out = (
        [cube for cube, recording in zip(cubes, recordings, strict=True) if (split_of[recording] == "test") == is_held]
        for is_held in (False, True)
    )
    network = xray_to_ct.fit(train, steps, seed)
    errors = xray_to_ct.errors_hu(network, held_out)
    details = {"steps": steps, "trained_on": len(train), "held_out": len(held_out), "held_out_error_hu": errors}
    xray_to_ct.save(network, Path(out), details)
    logging.getLogger(__name__).info(
        "Wrote %s. On %d held-out CTs its mean absolute error is %.0f HU; the mean volume's is %.0f.",
        out,
        len(held_out),
        errors["network"],
        errors["mean_volume"],
    )
