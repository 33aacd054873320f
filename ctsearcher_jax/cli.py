"""The `ctsearcher` command: it parses, and calls the module of the same name in `commands`."""

import argparse
import importlib
from collections.abc import Callable, Sequence
from typing import Any

from ctsearcher_jax import errors
from ctsearcher_jax.config import BehaviourSettings, DataConfig, SwinConfig


def _numbers(kind: type, count: int) -> Callable[[str], tuple[Any, ...]]:
    def parse(text: str) -> tuple[Any, ...]:
        try:
            numbers = tuple(kind(part) for part in text.lower().replace("x", ",").split(","))
        except ValueError:
            numbers = ()
        if len(numbers) != count or not all(number > 0 for number in numbers):
            wanted = (
                f"{count} positive {'whole ' * (kind is int)}numbers separated by commas"
                if count > 1
                else "a positive number"
            )
            raise argparse.ArgumentTypeError(f"{text!r} is not {wanted}")
        return numbers

    return parse


def _number(kind: type) -> Callable[[str], Any]:
    return lambda text: _numbers(kind, 1)(text)[0]


def _command(commands: Any, name: str, summary: str, example: str) -> argparse.ArgumentParser:
    parser = commands.add_parser(
        name,
        help=summary,
        description=summary,
        epilog=f"example:\n  ctsearcher {name} {example}",
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("--overwrite", action="store_true", help="replace output files that exist")
    return parser


def _add_intensities(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--any-intensities", action="store_true", help="accept volumes that are not in Hounsfield units"
    )


def _add_volumes(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "volumes", nargs="+", metavar="VOLUME", help="a NIfTI, NRRD or MetaImage file, or a DICOM folder"
    )
    parser.add_argument("--out", required=True, metavar="DIR", help="the folder to write to")
    _add_intensities(parser)


def _add_space(parser: argparse.ArgumentParser) -> None:
    space = parser.add_mutually_exclusive_group(required=True)
    space.add_argument("--volumes", metavar="DIR", help="a folder with a volume for each name")
    space.add_argument(
        "--shape", type=_numbers(int, 3), metavar="X,Y,Z", help="the size of every volume; an image has Z = 1"
    )
    parser.add_argument(
        "--spacing", type=_numbers(float, 3), metavar="X,Y,Z", help="millimetres per voxel, with --shape"
    )


def _add_source(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--scanpaths", metavar="FILE", help="your table or JSON, if SOURCE holds only volumes")
    parser.add_argument("--index-base", type=int, choices=(0, 1), help="the number of the first voxel (default: 0)")
    parser.add_argument("--flip", metavar="AXES", help="those out of xyz along which the gaze counts backwards")
    _add_intensities(parser)


def _add_data_commands(commands: Any) -> None:
    convert = _command(
        commands, "convert", "Convert a volume to NIfTI, or scanpaths to CSV or JSON.", "dicom_folder chest.nii.gz"
    )
    convert.add_argument("source", metavar="IN")
    convert.add_argument("target", metavar="OUT", help="its ending chooses the format")
    convert.add_argument("--scanpaths", metavar="FILE", help="also write this volume's gaze, on the new file's slices")

    audit = _command(commands, "audit", "Count a dataset, and list all of its problems.", "CT-ScanGaze --out audit")
    audit.add_argument("source", metavar="SOURCE", help="the release, a folder of volumes, or a built dataset")
    _add_source(audit)
    audit.add_argument("--out", metavar="DIR", help="write contact sheets and audit.json here")
    audit.add_argument("--json", action="store_true", help="print JSON, not Markdown")

    build = _command(commands, "build", "Build a TFDS dataset.", "my_volumes --scanpaths gaze.csv --out my_data")
    build.add_argument("source", nargs="?", metavar="SOURCE", help="the data as downloaded, or a folder of volumes")
    _add_source(build)
    build.add_argument("--out", default="~/tensorflow_datasets", metavar="DIR", help="(default: %(default)s)")
    build.add_argument("--dataset", default=DataConfig.dataset, metavar="NAME", help="(default: %(default)s)")
    build.add_argument("--split", choices=("recording", "published"), help="(default: recording)")
    build.add_argument("--split-seed", type=int, metavar="S")
    build.add_argument("--volumes", metavar="DIR", help="for ct_scan_gaze_synthetic, the CTs made from the X-rays")

    train = _command(commands, "xray-train", "Train an X-ray-to-CT network on chest CTs.", "cts/* --out xray_network")
    _add_volumes(train)
    train.add_argument("--size", type=_number(int), default=128, help="voxels along each side (default: 128)")
    train.add_argument("--steps", type=_number(int), default=2000, help="(default: 2000)")
    train.add_argument("--seed", type=int, default=0, metavar="S")

    apply = _command(
        commands,
        "xray-to-ct",
        "Make a CT from each frontal chest X-ray, for pretraining.",
        "xray_network mimic-cxr-jpg --gaze xray_gaze --out xray_gaze/cts",
    )
    apply.add_argument("network", metavar="NETWORK", help="the output of xray-train")
    apply.add_argument("xrays", nargs="+", metavar="XRAY", help="JPEG, PNG or DICOM files; with --gaze, their folder")
    apply.add_argument("--gaze", metavar="DIR", help="take the X-rays that REFLACX and EGD, in this folder, show")
    apply.add_argument("--out", required=True, metavar="DIR", help="the folder to write to")


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        "ctsearcher",
        description="Predict and score where radiologists look.",
        epilog="To train: python -m ctsearcher_jax.main --config demo",
    )
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")

    predict = _command(
        commands, "predict", "Predict scanpaths and a heatmap for each volume.", "runs/demo chest.nii.gz --out gaze"
    )
    predict.add_argument("run", metavar="RUN", help="the workdir of a trained model")
    _add_volumes(predict)
    predict.add_argument(
        "--samples", type=_number(int), default=10, metavar="K", help="scanpaths per volume (default: 10)"
    )
    predict.add_argument("--seed", type=int, default=0, metavar="S")
    predict.add_argument(
        "--temperature", type=float, metavar="T", help="below 1, gaze varies less (default: as evaluated)"
    )
    predict.add_argument("--model-file", metavar="FILE", help="the preset that defines a model of your own; it is run")
    predict.add_argument("--reader", help="whom to imitate, if the model has a reader embedding")

    score = _command(
        commands, "score", "Score any model's scanpaths against the truth.", "truth.csv predicted.csv --volumes cts"
    )
    score.add_argument(
        "truth", metavar="TRUTH", help="a table, CT-ScanGaze's JSON, OSIE's .mat, or a folder of CSV files"
    )
    score.add_argument("predicted", metavar="PREDICTED", help="likewise; matched to the truth by name")
    _add_space(score)
    score.add_argument(
        "--protocol", default="standard", metavar="P", help="standard (the default), ct-searcher or gazexplain"
    )
    score.add_argument("--metrics", type=lambda text: text.split(","), metavar="A,B", help="compute only these")
    score.add_argument("--labels", metavar="DIR", help="a label map for each name, for semss")
    score.add_argument(
        "--between-readers",
        action="store_true",
        help="score TRUTH's readers against each other, on PREDICTED's volumes",
    )
    score.add_argument("--pairs", metavar="FILE", help="also write each pair's scores as CSV")
    formats = score.add_mutually_exclusive_group()
    formats.add_argument("--json", action="store_true", help="print JSON, not Markdown")
    formats.add_argument("--latex", action="store_true", help="print LaTeX, not Markdown")

    behaviour = _command(commands, "behaviour", "Measure how scans were read.", "readers.csv model.csv --volumes cts")
    behaviour.add_argument("scanpaths", nargs="+", metavar="SCANPATHS", help="files to show side by side")
    _add_space(behaviour)
    behaviour.add_argument("--masks", metavar="DIR", help="a mask for each name, such as the lungs (default: the body)")
    behaviour.add_argument(
        "--radius-mm",
        type=_number(float),
        default=BehaviourSettings.coverage_radius_mm,
        metavar="R",
        help="what a fixation covers (default: %(default)s)",
    )
    behaviour.add_argument(
        "--run-shares",
        type=_numbers(float, 2),
        default=BehaviourSettings.run_shares,
        metavar="H,F",
        help="shares of the slices that make a half and a full run (default: %(default)s)",
    )
    behaviour.add_argument("--csv", metavar="FILE", help="also write each scanpath's measures")
    behaviour.add_argument("--json", action="store_true", help="print JSON, not Markdown")
    _add_intensities(behaviour)

    features = _command(
        commands,
        "features",
        "Write each volume's Swin UNETR features.",
        "chest.nii.gz --weights model.pt --out features",
    )
    _add_volumes(features)
    features.add_argument(
        "--weights",
        default=SwinConfig.weights,
        metavar="FILE",
        help="a .pt or .safetensors file, or a hub name (default: %(default)s)",
    )
    features.add_argument(
        "--grid",
        type=lambda text: None if text == "native" else _numbers(int, 3)(text),
        default=SwinConfig.grid,
        metavar="X,Y,Z",
        help="or native: a cell per 32 voxels (default: 16,16,16)",
    )
    features.add_argument(
        "--precision", choices=("auto", "float32", "bfloat16"), default="float32", help="(default: float32)"
    )
    _add_data_commands(commands)
    return parser


def main(arguments: Sequence[str] | None = None) -> None:
    options = vars(_parser().parse_args(arguments))
    with errors.command_line():
        errors.quieten_libraries()
        importlib.import_module(f"ctsearcher_jax.commands.{options.pop('command').replace('-', '_')}").run(**options)
