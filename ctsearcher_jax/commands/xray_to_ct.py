"""`ctsearcher xray-to-ct`."""

import logging
from collections.abc import Sequence

import numpy as np
from etils.epath import Path
from tqdm import tqdm

from ctsearcher_jax.commands.shared import plan_outputs
from ctsearcher_jax.errors import InputError
from ctsearcher_jax.io import VolumeFolder, read_volume, write_volume
from ctsearcher_jax.io.xray_gaze import read_xray_gaze
from ctsearcher_jax.training.xray_to_ct import Reconstructor


def run(network: str, xrays: Sequence[str], out: str, gaze: str | None, overwrite: bool) -> None:
    reconstruct = Reconstructor.load(Path(network))
    if gaze:
        if len(xrays) > 1:
            raise InputError("with --gaze, give the one folder that holds all the X-rays")
        folder, images = VolumeFolder(xrays[0]), {reading.image for reading in read_xray_gaze(Path(gaze))}
        xrays = [str(folder.path(image)) for image in sorted(images)]
    elif folders := [each for each in xrays if Path(each).is_dir()]:
        raise InputError(f"{folders[0]} is a folder. Name its files, or pick those that were read with --gaze.")
    for path, (output,) in tqdm(plan_outputs(xrays, out, (".nii.gz",), overwrite).items(), "Making CTs", unit="X-ray"):
        write_volume(output, reconstruct(read_volume(path)), np.int16)
    logging.getLogger(__name__).info("Wrote %d volumes to %s. They are guesses, for pretraining only.", len(xrays), out)
