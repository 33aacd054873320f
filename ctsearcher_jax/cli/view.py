"""The options of `ctsearcher view`."""

from typing import Any

from ctsearcher_jax.cli.options import add_command, add_intensities, number


def add_commands(commands: Any) -> None:
    view = add_command(
        commands,
        "view",
        "Show scanpaths on their volume: as a page, a replay or a figure.",
        "chest.nii.gz readers.csv gaze/chest.csv --labels reader model --out chest.html",
    )
    view.add_argument("volume", metavar="VOLUME", help="a CT file, a DICOM folder, or an image")
    view.add_argument("scanpaths", nargs="+", metavar="SCANPATHS", help="files to show side by side")
    view.add_argument(
        "--out", required=True, metavar="FILE", help="ends in .html (the viewer), .mp4 or .gif (a replay), .png or .pdf"
    )
    view.add_argument("--labels", nargs="+", metavar="LABEL", help="one for each file (default: the files' names)")
    view.add_argument("--subjects", nargs="+", metavar="S", help="whom to show from each file (default: the first)")
    view.add_argument("--name", help="the volume's name in the scanpath files, if it is not its file's")
    view.add_argument("--window", metavar="W", help="lung (the default for a CT), soft-tissue, bone or full")
    view.add_argument("--no-heatmap", dest="heatmap", action="store_false", help="leave the slices bare")
    view.add_argument("--speed", type=number(float), default=1.0, metavar="X", help="times real time (default: 1)")
    view.add_argument(
        "--figure",
        choices=("heatmaps", "fixations"),
        default="heatmaps",
        help="slice against time beside heatmaps (the default), or numbered fixations slice by slice",
    )
    view.add_argument(
        "--max-mb", type=number(float), metavar="MB", help="a page's voxels are rounded to fit this size (default: 30)"
    )
    add_intensities(view)
