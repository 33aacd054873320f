"""The options of `ctsearcher capture`."""

import argparse
import math
from typing import Any

from ctsearcher_jax.cli.options import add_command, number, numbers


def _rectangle(text: str) -> tuple[float, ...]:
    try:
        left, top, width, height = map(float, text.split(","))
    except ValueError:
        left = top = width = height = 0
    if not (width >= 1 and height >= 1 and math.isfinite(left + top + width + height)):
        raise argparse.ArgumentTypeError(f"{text!r} is not LEFT,TOP,WIDTH,HEIGHT in pixels")
    return left, top, width, height


def add_commands(commands: Any) -> None:
    parser = add_command(
        commands,
        "capture",
        "Add a recorded reading to a gaze dataset.",
        "--gaze tobii.tsv --dicom study --video screen.mp4 \\\n"
        "    --region 0,1020,300,60 --viewport 420,0,1080,1080 --audio screen.mp4 --out my_data",
    )
    box = {"type": _rectangle, "metavar": "LEFT,TOP,WIDTH,HEIGHT"}
    parser.add_argument("--dicom", required=True, metavar="DIR", help="the study that was read")
    parser.add_argument("--out", required=True, metavar="DIR", help="the dataset to start or add to")

    gaze = parser.add_argument_group("gaze")
    gaze.add_argument("--gaze", required=True, metavar="FILE", help="a Tobii Pro Lab export, or a plain table")
    gaze.add_argument("--viewport", required=True, help="where the slices were drawn", **box)
    gaze.add_argument(
        "--offset",
        type=float,
        default=0.0,
        metavar="S",
        help="the tracker's time at the video's or log's 0 (default: 0)",
    )
    gaze.add_argument("--screen", type=numbers(float, 2), metavar="W,H", help="the screen's size, if not the video's")
    gaze.add_argument(
        "--degree-px",
        type=number(float),
        default=40.0,
        metavar="P",
        help="pixels per degree, for raw samples (default: 40)",
    )
    gaze.add_argument("--select", metavar="NAME", help="a recording or participant, if the export has several")

    slices = parser.add_argument_group("slices")
    source = slices.add_mutually_exclusive_group(required=True)
    source.add_argument("--video", metavar="FILE", help="the screen recording")
    source.add_argument("--slice-log", metavar="FILE", help="a table of time_s, series and image")
    slices.add_argument("--region", help="where the video shows the series and image numbers", **box)
    slices.add_argument("--pattern", metavar="REGEX", help="with groups named series and image, for unusual wording")
    slices.add_argument(
        "--numbering",
        choices=("instance", "count"),
        default="instance",
        help="image 5 is instance number 5 (the default), or the fifth instance",
    )
    slices.add_argument("--ignore-series", type=int, nargs="+", default=[], metavar="N", help="drop the gaze on these")
    slices.add_argument("--corrections", metavar="FILE", help="review.csv, filled in; replaces the earlier capture")

    report = parser.add_argument_group("report")
    words = report.add_mutually_exclusive_group()
    words.add_argument("--audio", metavar="FILE", help="the dictation, which may be the video itself")
    words.add_argument(
        "--transcript", metavar="FILE", help="a table of start_s, end_s and text, on the tracker's clock"
    )
    report.add_argument("--audio-offset", type=float, metavar="S", help="like --offset, which is its default")
    report.add_argument(
        "--whisper",
        default="openai/whisper-small",
        metavar="MODEL",
        help="a hub name or a folder (default: %(default)s)",
    )

    names = parser.add_argument_group("names")
    names.add_argument("--recording", type=number(int), metavar="N", help="(default: a number made from the gaze file)")
    names.add_argument("--subject", default="1", help="the reader (default: 1)")
    names.add_argument("--patient", default="", metavar="LABEL", help="recordings with one label stay in one split")
