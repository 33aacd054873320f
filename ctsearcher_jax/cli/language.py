"""The options of the commands that give fixations their sentences."""

from typing import Any

from ctsearcher_jax.cli.options import add_command, add_intensities, add_run, add_sampling, number


def add_commands(commands: Any) -> None:
    annotate = add_command(
        commands,
        "annotate",
        "Give recorded fixations sentences to train on, by a local vision-language model or from label maps.",
        "fixations.csv --volumes photos --out annotated.csv",
    )
    annotate.add_argument("scanpaths", metavar="SCANPATHS", help="a table, CT-ScanGaze's JSON or OSIE's .mat")
    annotate.add_argument("--volumes", required=True, metavar="DIR", help="an image or volume for each name")
    annotate.add_argument("--out", required=True, metavar="FILE", help="the table to write")
    annotate.add_argument("--only", metavar="FILE", help="the names to annotate, one a line; the rest are copied")
    photographs = annotate.add_argument_group("photographs")
    photographs.add_argument(
        "--model",
        default="llava-hf/llava-v1.6-mistral-7b-hf",
        metavar="NAME",
        help="a hub name or a folder (default: %(default)s, as in the paper; 15 GB)",
    )
    photographs.add_argument("--groups", type=number(int), metavar="K", help="only each image's K most visited groups")
    photographs.add_argument(
        "--window-deg",
        type=number(float),
        metavar="D",
        help="show the model D degrees around the circle, not the whole image; small models need this",
    )
    photographs.add_argument(
        "--caption", action="store_true", help="caption a crop without the circle: the paper's baseline"
    )
    scans = annotate.add_argument_group("CT")
    scans.add_argument("--labels", metavar="DIR", help="a label map for each name")
    scans.add_argument("--names", metavar="FILE", help="a table with the columns label and name, or JSON")

    explain = add_command(
        commands,
        "explain",
        "Say what each fixation of a predicted or a recorded scanpath is on. This is not a diagnosis.",
        "runs/demo_explain chest.nii.gz --scanpath reading.csv --out explained",
    )
    add_run(explain)
    explain.add_argument("volume", metavar="INPUT", help="a volume, a DICOM folder or an image")
    explain.add_argument("--scanpath", metavar="FILE", help="recorded scanpaths (default: predicted ones)")
    explain.add_argument("--out", metavar="DIR", help="write a table and a page there (default: print the sentences)")
    add_sampling(explain, samples=1)
    add_intensities(explain)
