"""Sizes and times of `ctsearcher view` on a noisy CT of CT-ScanGaze's mean size, 512 x 512 x 186.

    python benchmarks/viewer.py CHEST_CT

The CT is resized, and given 20 HU of white noise, which is the hardest kind to compress. Needs Chromium and `make dev`.
"""

import statistics
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from timing import alternate, print_table, whole_process

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from browser import chromium, opened, press

from ctsearcher_jax import Scanpath, Volume
from ctsearcher_jax.io import read_volume, write_scanpaths, write_volume
from ctsearcher_jax.resample import resize
from ctsearcher_jax.scanpath import MAX_FIXATIONS

SHAPE = (512, 512, 186)
NOISE_HU = 20
USUAL_FIXATIONS = 222
ROUNDS = 3


def noisy_ct(path: str, rng: np.random.Generator) -> Volume:
    ct = read_volume(path)
    voxels = resize(ct.voxels[..., 0].T, SHAPE[::-1]) + NOISE_HU * rng.standard_normal(SHAPE[::-1], np.float32)
    return Volume(np.rint(voxels).T, ct.affine * np.append(np.divide(ct.geometry.shape, SHAPE), 1))


def wandering_gaze(length: int, rng: np.random.Generator) -> Scanpath:
    positions = (0.5 + 0.4 * np.sin(rng.normal(0, 0.2, (length, 3)).cumsum(axis=0))) * SHAPE
    return Scanpath(np.column_stack([positions, rng.uniform(0.1, 0.7, length)]), None, "ct", "1")


def in_browser(path: Path) -> tuple[float, float]:
    """In a new browser: seconds from opening the file to its first full drawing, and milliseconds to scroll a slice."""
    with chromium() as app:
        start = time.perf_counter()
        with opened(app, path, viewport={"width": 1440, "height": 900}) as page:
            page.screenshot()
            drawn_s = time.perf_counter() - start
            return drawn_s, 1000 * alternate({"scroll": lambda: press(page, "ArrowUp")}, 10)["scroll"]


def main(folder: Path) -> None:
    rng, tables = np.random.default_rng(0), [folder / "reader.csv", folder / "model.csv"]
    write_volume(folder / "ct.nii.gz", noisy_ct(sys.argv[1], rng), np.int16)
    view = [Path(sys.executable).with_name("ctsearcher"), "view", folder / "ct.nii.gz", *tables, "--overwrite", "--out"]
    rows = []
    for length, suffixes in ((USUAL_FIXATIONS, ("html", "mp4", "gif", "png", "pdf")), (MAX_FIXATIONS, ("html", "png"))):
        for table in tables:
            write_scanpaths(table, [wandering_gaze(length, rng)], simulated=True)
        for suffix in suffixes:
            out = folder / f"out.{suffix}"
            seconds, peak_gb = whole_process([*view, out])
            shown = ["-", "-"]
            if suffix == "html":
                shown = map(statistics.median, zip(*(in_browser(out) for _ in range(ROUNDS)), strict=True))
            rows.append([f".{suffix}", f"2 x {length:,}", out.stat().st_size / 1e6, seconds, peak_gb, *shown])
    print_table(["Output", "Fixations", "MB", "Written in (s)", "Peak GB", "Drawn in (s)", "Scroll (ms)"], rows)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        main(Path(temporary))
