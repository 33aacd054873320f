"""Writes simulated scans and readings in the layout of the CT-ScanGaze release."""

import json

import numpy as np
from etils.epath import Path

from ctsearcher_jax import files
from ctsearcher_jax.data import readers
from ctsearcher_jax.data.phantom import BOX_MM, Phantom
from ctsearcher_jax.io import release, write_volume
from ctsearcher_jax.scanpath import Scanpath
from ctsearcher_jax.volume import Geometry, Volume

READERS = {"1": readers.drill, "2": readers.scan, "3": readers.drill, "4": readers.scan}


def simulate_release(folder: files.PathLike, num_recordings: int, width: int = 64, seed: int = 0) -> None:
    """Each recording is one phantom. A quarter of them also have a second series with thinner slices."""
    folder, records = Path(folder), []
    for recording in range(num_recordings):
        rng = np.random.default_rng([seed, recording])
        phantom = Phantom.random(rng)
        depths = [int(width * rng.uniform(0.6, 0.95))] + [int(width * rng.uniform(1.1, 1.4))] * (recording % 4 == 3)
        for depth in depths:
            name, shape = f"{recording}_1_{depth}", (width, width, depth)
            # Stored as a converted DICOM series is, so that every run exercises the reorientation.
            geometry = Geometry(shape, np.diag([*(np.divide(BOX_MM, shape) * (-1, -1, 1)), 1]))
            volume = Volume(geometry.array_from_ras(phantom.hounsfield(shape, rng)), geometry.affine)
            write_volume(folder / release.VOLUMES / f"{name}.nii.gz", volume, np.int16)
            for subject, read in READERS.items():
                gaze = read(phantom, shape, rng)
                fixations = Scanpath.from_ras(gaze[:, :3], gaze[:, 3], geometry).fixations.round(3)
                record = {"name": name, "subject": int(subject), "task": "freeview", "length": len(gaze)}
                record |= dict(zip("XYZT", fixations.T.tolist(), strict=True))
                findings = phantom.findings()
                report = " ".join(["Simulated.", *(f"There is a {finding}." for finding in findings)])
                records.append(record | {"report": report, "findings": findings})
    files.write_text(folder / release.MANIFEST, json.dumps({"simulated": records}))
