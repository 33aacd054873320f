"""The options of the commands that prepare data."""

import argparse
from typing import Any

from ctsearcher_jax.cli.options import add_command, add_intensities, add_volumes, number
from ctsearcher_jax.config import DataConfig


def _add_source(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--scanpaths", metavar="FILE", help="your table or JSON, if SOURCE holds only volumes")
    parser.add_argument("--index-base", type=int, choices=(0, 1), help="the number of the first voxel (default: 0)")
    parser.add_argument("--flip", metavar="AXES", help="those out of xyz along which the gaze counts backwards")
    add_intensities(parser)


def add_commands(commands: Any) -> None:
    convert = add_command(
        commands, "convert", "Convert a volume to NIfTI, or scanpaths to CSV or JSON.", "dicom_folder chest.nii.gz"
    )
    convert.add_argument("source", metavar="IN")
    convert.add_argument("target", metavar="OUT", help="its ending chooses the format")
    convert.add_argument("--scanpaths", metavar="FILE", help="also write this volume's gaze, on the new file's slices")

    audit = add_command(commands, "audit", "Count a dataset, and list all of its problems.", "CT-ScanGaze --out audit")
    audit.add_argument("source", metavar="SOURCE", help="the release, a folder of volumes, or a built dataset")
    _add_source(audit)
    audit.add_argument("--out", metavar="DIR", help="write contact sheets and audit.json here")
    audit.add_argument("--json", action="store_true", help="print JSON, not Markdown")

    build = add_command(commands, "build", "Build a TFDS dataset.", "my_volumes --scanpaths gaze.csv --out my_data")
    build.add_argument("source", nargs="?", metavar="SOURCE", help="the data as downloaded, or a folder of volumes")
    _add_source(build)
    build.add_argument("--out", default="~/tensorflow_datasets", metavar="DIR", help="(default: %(default)s)")
    build.add_argument("--dataset", default=DataConfig.dataset, metavar="NAME", help="(default: %(default)s)")
    build.add_argument("--split", choices=("recording", "published"), help="(default: recording)")
    build.add_argument("--split-seed", type=int, metavar="S")
    build.add_argument("--volumes", metavar="DIR", help="for ct_scan_gaze_synthetic, the CTs made from the X-rays")

    train = add_command(
        commands, "xray-train", "Train an X-ray-to-CT network on chest CTs.", "cts/* --out xray_network"
    )
    add_volumes(train)
    train.add_argument("--size", type=number(int), default=128, help="voxels along each side (default: 128)")
    train.add_argument("--steps", type=number(int), default=2000, help="(default: 2000)")
    train.add_argument("--seed", type=int, default=0, metavar="S")

    apply = add_command(
        commands,
        "xray-to-ct",
        "Make a CT from each frontal chest X-ray, for pretraining.",
        "xray_network mimic-cxr-jpg --gaze xray_gaze --out xray_gaze/cts",
    )
    apply.add_argument("network", metavar="NETWORK", help="the output of xray-train")
    apply.add_argument("xrays", nargs="+", metavar="XRAY", help="JPEG, PNG or DICOM files; with --gaze, their folder")
    apply.add_argument("--gaze", metavar="DIR", help="take the X-rays that REFLACX and EGD, in this folder, show")
    apply.add_argument("--out", required=True, metavar="DIR", help="the folder to write to")
