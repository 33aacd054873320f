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
