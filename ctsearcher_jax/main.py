"""Runs the experiment that a config describes, or whatever of it is not yet done.

python -m ctsearcher_jax.main --config demo --workdir runs/demo --config.train.epochs=5
"""

import argparse
from collections.abc import Sequence

from ctsearcher_jax import errors, settings


def overrides_in(arguments: Sequence[str]) -> dict[str, str]:
    overrides, remaining = {}, list(arguments)
    while remaining:
        key, equals, value = (argument := remaining.pop(0)).partition("=")
        if not equals:  # A switch stands alone.
            value = remaining.pop(0) if remaining and not remaining[0].startswith("--") else "True"
        if not key.startswith("--config."):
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
        overrides, workdir = overrides_in(rest), known.workdir or f"runs/{settings.find_preset(known.config).stem}"
        # JAX is imported after the config is read, so that a typo is reported at once.
        if hasattr(settings.load_preset(known.config), "get_sweep"):
            sweep, configs = settings.load_sweep(known.config, overrides)
            from ctsearcher_jax.sweeping import run_sweep

            run_sweep(sweep, configs, workdir)
        else:
            config = settings.load_config(known.config, overrides)
            from ctsearcher_jax.experiment import run_experiment

            run_experiment(config, workdir)


if __name__ == "__main__":
    errors.quieten_libraries()
    main()
