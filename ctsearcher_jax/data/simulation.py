"""Writes simulated scans and readings in the layouts of the CT-ScanGaze release and of REFLACX."""

import io

import numpy as np
from etils.epath import Path
from PIL import Image

from ctsearcher_jax import files
from ctsearcher_jax.data import readers
from ctsearcher_jax.data.phantom import BOX_MM, STRUCTURES, Phantom
from ctsearcher_jax.data.structures import structure_sentences
from ctsearcher_jax.io import release, write_volume
from ctsearcher_jax.io.manifest import write_manifest
from ctsearcher_jax.io.records import Record
from ctsearcher_jax.io.sheets import write_csv
from ctsearcher_jax.io.xray_gaze import REFLACX_FIXATIONS, REFLACX_METADATA
from ctsearcher_jax.models.xray_to_ct import radiograph
from ctsearcher_jax.scanpath import Scanpath
from ctsearcher_jax.volume import Geometry, Volume

READERS = {"1": readers.drill, "2": readers.scan, "3": readers.drill, "4": readers.scan}


def simulate_release(
    folder: files.PathLike, num_recordings: int, width: int = 64, seed: int = 0, explained: bool = False
) -> None:
    """Each recording is one phantom. A quarter of them also have a second series with thinner slices.

    If `explained`, the readers end with a survey of the organs, and each fixation's structure is named.
    """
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
            findings = tuple(phantom.findings())
            report = " ".join(["Simulated.", *(f"There is a {finding}." for finding in findings)])
            labels = phantom.labels(shape) if explained else None
            for subject, read in READERS.items():
                gaze, said = read(phantom, shape, rng), []
                if labels is not None:
                    gaze = np.concatenate([gaze, readers.survey(phantom, shape, rng)])
                    under = labels[*geometry.ras.nearest_voxels(gaze[:, :3]).T]
                    said = structure_sentences(under, dict(enumerate(STRUCTURES[1:], start=1)))
                fixations = Scanpath.from_ras(gaze[:, :3], gaze[:, 3], geometry).fixations.round(3)
                scanpath = Scanpath(fixations, None, name, subject).saying(said)
                records.append(Record(scanpath, "", "", report, findings, True, "label maps" * explained))
    write_manifest(folder / release.MANIFEST, records)


def simulate_reflacx(
    folder: files.PathLike, num_xrays: int, width: int = 96, seed: int = 1, with_cts: bool = False
) -> None:
    """Radiographs of phantoms in xrays/, each with a driller's and a scanner's gaze as seen from the front."""
    folder, shape, rows = Path(folder), (width,) * 3, []
    for number in range(num_xrays):
        rng = np.random.default_rng([seed, number])
        phantom, image, buffer = Phantom.random(rng), f"simulated-{number}", io.BytesIO()
        hu = phantom.hounsfield(shape, rng)
        pixels = radiograph(hu / 1000).T
        if with_cts:
            affine = Geometry.from_spacing(shape, np.divide(BOX_MM, shape).tolist()).affine
            write_volume(folder / release.VOLUMES / f"{image}.nii.gz", Volume(hu, affine), np.int16)
        Image.fromarray((255 * pixels / pixels.max()).astype(np.uint8)).save(buffer, "PNG")
        files.write_bytes(folder / "xrays" / f"{image}.png", buffer.getvalue())
        for read in (readers.drill, readers.scan):
            x, _, z, seconds = read(phantom, shape, rng).T
            ends, shown = seconds.cumsum(), np.tile([0, 0, width, width], (len(x), 1))
            table = np.column_stack([ends - seconds, ends, width - 0.5 - x, width - 0.5 - z, shown])
            write_csv(folder / "main_data" / f"R{len(rows)}" / "fixations.csv", REFLACX_FIXATIONS, table.tolist())
            rows.append([f"R{len(rows)}", False, image, number, width, width])
    write_csv(folder / "main_data" / "metadata_phase_3.csv", REFLACX_METADATA, rows)
