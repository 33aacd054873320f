"""Options that several commands have."""

import argparse
import math
from collections.abc import Callable
from typing import Any


def numbers(kind: type, count: int) -> Callable[[str], tuple[Any, ...]]:
    def parse(text: str) -> tuple[Any, ...]:
        try:
            values = tuple(kind(part) for part in text.lower().replace("x", ",").split(","))
        except ValueError:
            values = ()
        if len(values) != count or not all(0 < value < math.inf for value in values):
            wanted = (
                f"{count} positive {'whole ' * (kind is int)}numbers separated by commas"
                if count > 1
                else "a positive number"
            )
            raise argparse.ArgumentTypeError(f"{text!r} is not {wanted}")
        return values

    return parse


def number(kind: type) -> Callable[[str], Any]:
    return lambda text: numbers(kind, 1)(text)[0]


def add_command(commands: Any, name: str, summary: str, example: str) -> argparse.ArgumentParser:
    parser = commands.add_parser(
        name,
        help=summary,
        description=summary,
        epilog=f"example:\n  ctsearcher {name} {example}",
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("--overwrite", action="store_true", help="replace output files that exist")
    return parser


def add_intensities(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--any-intensities", action="store_true", help="accept volumes that are not in Hounsfield units"
    )


def add_volumes(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "volumes", nargs="+", metavar="VOLUME", help="a NIfTI, NRRD or MetaImage file, or a DICOM folder"
    )
    parser.add_argument("--out", required=True, metavar="DIR", help="the folder to write to")
    add_intensities(parser)


def add_space(parser: argparse.ArgumentParser) -> None:
    space = parser.add_mutually_exclusive_group(required=True)
    space.add_argument("--volumes", metavar="DIR", help="a folder with a volume for each name")
    space.add_argument(
        "--shape", type=numbers(int, 3), metavar="X,Y,Z", help="the size of every volume; an image has Z = 1"
    )
    parser.add_argument(
        "--spacing", type=numbers(float, 3), metavar="X,Y,Z", help="millimetres per voxel, with --shape"
    )


def add_run(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("run", metavar="RUN", help="a trained model: its workdir, its export, or a hub name")
    parser.add_argument("--model-file", metavar="FILE", help="the preset that defines a model of your own; it is run")


def add_sampling(parser: argparse.ArgumentParser, samples: int) -> None:
    parser.add_argument(
        "--samples", type=number(int), default=samples, metavar="K", help="scanpaths per volume (default: %(default)s)"
    )
    parser.add_argument("--seed", type=int, default=0, metavar="S")
    parser.add_argument(
        "--temperature", type=float, metavar="T", help="below 1, gaze varies less (default: as evaluated)"
    )
    parser.add_argument("--reader", help="whom to imitate, if the model has a reader embedding")
    parser.add_argument("--question", default="", metavar="TEXT", help="GazeXplain's task (default: free viewing)")
    parser.add_argument("--answer", default="", metavar="TEXT", help="the viewer's answer to that question")
