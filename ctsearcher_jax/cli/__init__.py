"""The `ctsearcher` command: it parses, and calls the module of the same name in `commands`."""

import argparse
import importlib
from collections.abc import Sequence

from ctsearcher_jax import errors
from ctsearcher_jax.cli import capture, data, language, models, view


def parser() -> argparse.ArgumentParser:
    whole = argparse.ArgumentParser(
        "ctsearcher",
        description="Predict and score where radiologists look.",
        epilog="To train: python -m ctsearcher_jax.main --config demo",
    )
    commands = whole.add_subparsers(dest="command", required=True, metavar="COMMAND")

    for group in (models, view, data, capture, language):
        group.add_commands(commands)
    return whole


def main(arguments: Sequence[str] | None = None) -> None:
    options = vars(parser().parse_args(arguments))
    with errors.command_line():
        errors.quieten_libraries()
        importlib.import_module(f"ctsearcher_jax.commands.{options.pop('command').replace('-', '_')}").run(**options)
