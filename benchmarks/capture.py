"""`ctsearcher capture` on 1080p recordings, as a whole process, and its accuracy with several fonts.

    python benchmarks/capture.py [DICOM_FOLDER FONT.ttf:SIZE ...]

Without arguments, it times 1, 5 and 20 minutes of scrolling through a generated series of 300 slices.
"""

import csv
import sys
import tempfile
from pathlib import Path

import numpy as np
from timing import print_table, whole_process

from ctsearcher_jax.data.phantom import Phantom

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from dicom_files import write_series
from recordings import Viewer, known_gaze, scrolling, share_recovered, write_tobii


def measure(viewer: Viewer, seconds: int) -> list[object]:
    rng, ((number, series),) = np.random.default_rng(1), viewer.series.items()
    shown, gaze = (
        scrolling(rng, 25 * seconds, number, series.geometry.shape[2]),
        known_gaze(rng, seconds, viewer.viewport),
    )
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        options = [
            *viewer.options(viewer.record(folder / "screen.mp4", shown)),
            "--gaze",
            write_tobii(folder / "gaze.tsv", gaze),
        ]
        cost = whole_process(
            [Path(sys.executable).with_name("ctsearcher"), "capture", *options, "--out", folder / "out"]
        )
        with next(folder.glob("out/readings/*/fixations.csv")).open() as file:
            share = share_recovered(csv.DictReader(file), gaze, shown, viewer)
    font = f"{Path(viewer.font[0]).stem} {viewer.font[1]}"
    return [font, series.geometry.shape[2], seconds, *cost, f"{share:.1%} of {len(gaze)}"]


with tempfile.TemporaryDirectory() as generated:
    if fonts := [(font.rpartition(":")[0], int(font.rpartition(":")[2])) for font in sys.argv[2:]]:
        rows = [measure(Viewer(sys.argv[1], font=font), 60) for font in fonts]
    else:
        rng = np.random.default_rng(0)
        write_series(Path(generated), Phantom.random(rng).hounsfield((512, 384, 300), rng))
        rows = [measure(Viewer(generated, (1920, 1080)), seconds) for seconds in (60, 300, 1200)]
print_table(["Font", "Slices", "Video, s", "Seconds", "Peak GB", "Fixations right"], rows)
