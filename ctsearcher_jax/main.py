"""Runs the experiment that a config describes, or whatever of it is not yet done.

python -m ctsearcher_jax.main --config demo --workdir runs/demo --config.train.epochs=5
"""

import argparse
from collections.abc import Sequence

from ctsearcher_jax import errors, settings


def _overrides(arguments: Sequence[str]) -> dict[str, str]:
    overrides, remaining = {}, iter(arguments)
    for argument in remaining:
        key, equals, value = argument.partition("=")
        value = value if equals else next(remaining, None)
        if not key.startswith("--config.") or value is None:
            raise errors.InputError(f"cannot read {argument!r}. A setting is written --config.train.epochs=5.")
        overrides[key.removeprefix("--config.")] = value
    return overrides


def main(arguments: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(
        "python -m ctsearcher_jax.main",
        description=__doc__,
        epilog="Any setting can be changed with --config.a.b=value. They are listed in ctsearcher_jax/config.py.",
        formatter_class=argparse.RawDescriptionHelpFormatter,
        allow_abbrev=False,
    )
    parser.add_argument("--config", required=True, help="a preset's file, or the name of a shipped one")
    parser.add_argument("--workdir", help="where everything is written (default: runs/NAME)")
    known, rest = parser.parse_known_args(arguments)
    with errors.command_line():
        config = settings.load_config(known.config, _overrides(rest))
        from ctsearcher_jax.experiment import run_experiment  # After the config, so that a typo is reported at once.

        run_experiment(config, known.workdir or f"runs/{settings.find_preset(known.config).stem}")


if __name__ == "__main__":
    errors.quieten_libraries()
    main()
