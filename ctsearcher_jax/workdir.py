"""A workdir belongs to one config and one dataset, and records which."""

import dataclasses
import importlib.metadata
from collections.abc import Mapping
from typing import Any

import jax
from etils.epath import Path

from ctsearcher_jax import files, hosts, settings
from ctsearcher_jax.card import RUN_FORMAT, require_format
from ctsearcher_jax.config import Config
from ctsearcher_jax.errors import InputError, abridged, located

_OUTPUTS = (
    "model",
    "checkpoints",
    "fold_0",
    "scores.json",
    "predictions.csv",
    "explanations.csv",
    "results.json",
    "results.md",
    "results.tex",
    "behaviour.json",
    "report.html",
)
_PACKAGES = ("ctsearcher-jax", "jax", "flax", "optax", "orbax-checkpoint", "tensorflow-datasets", "numpy")


def _is_free(key: str) -> bool:
    """Whether a setting may change on resuming. Data and weights may move, since their content is checked."""
    return (
        key.startswith("system.")
        or key.endswith(("data.dir", "data.scanpaths", "data.volumes"))
        or key in ("encoder.weights", "start_from", "evaluation.compare_with")
    )


def check_config(workdir: Path, config: Config) -> None:
    path = workdir / "config.json"
    if not path.exists():
        if others := [name for name in _OUTPUTS if (workdir / name).exists()]:
            raise InputError(f"{workdir} holds {abridged(others)} but no config.json. Choose another --workdir.")
        return
    with located(path):
        stored = settings.flattened(settings.from_values(Config, files.read_json(path)))
    given = settings.flattened(config)
    changed = [key for key in stored | given if stored.get(key) != given.get(key) and not _is_free(key)]
    if changed:
        changes = [f"{key} was {stored.get(key)!r} and is now {given.get(key)!r}" for key in changed]
        raise InputError(
            f"{workdir} holds a run with other settings: {abridged(changes)}. "
            "Restore them, or choose another --workdir."
        )


def claim(workdir: Path, config: Config, digests: Mapping[str, str], details: Mapping[str, Any]) -> dict[str, Any]:
    """Writes config.json and run.json, or checks the inputs against them. Returns run.json's content."""
    path = workdir / "run.json"
    if path.exists():
        record = files.read_json(path)
        require_format(record, path)
        if changed := [
            name for name in record["digests"] | digests if record["digests"].get(name) != digests.get(name)
        ]:
            raise InputError(
                f"the content of {abridged(changed)} has changed since {workdir} was started. "
                "Restore it, or choose another --workdir."
            )
        return record
    record = {
        "format": RUN_FORMAT,
        "digests": dict(digests),
        "versions": {package: importlib.metadata.version(package) for package in _PACKAGES},
        "devices": f"{jax.device_count()} x {jax.devices()[0].device_kind}",
        **details,
    }
    if hosts.is_lead():
        files.write_json(workdir / "config.json", dataclasses.asdict(config))
        files.write_json(path, record)
    return record
