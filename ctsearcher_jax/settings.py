"""From a preset, command-line overrides or a stored config.json to a checked `Config`."""

import ast
import contextlib
import dataclasses
import difflib
import functools
import re
import sys
import types
import typing
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, TypeVar

from ctsearcher_jax.config import Config, EncoderConfig, ModelConfig, PretrainConfig
from ctsearcher_jax.errors import InputError, located
from ctsearcher_jax.sweep import Sweep

Settings = TypeVar("Settings")
_PLACES = re.compile(r"system\.|data\.(dir|scanpaths|volumes)$")  # Settings that change no result.


class _Typed(str):
    """A value from the command line, which the setting's type decides how to read."""


def find_preset(name: str) -> Path:
    """A file, or the name of a shipped preset."""
    if Path(name).is_file():
        return Path(name)
    package = Path(__file__).parent
    shipped = package / "configs" if (package / "configs").is_dir() else package.parent / "configs"
    presets = {path.stem: path for path in sorted(shipped.glob("[!_]*.py"))}
    if name not in presets:
        raise InputError(f"--config {name} is neither a file nor a shipped preset ({', '.join(presets)})")
    return presets[name]


@functools.cache
def _executed(path: Path, source: bytes) -> types.ModuleType:
    """Once for each content. The module is kept, since it may define a model."""
    module = sys.modules[f"preset_{path.stem}"] = types.ModuleType(f"preset_{path.stem}")
    module.__file__ = str(path)
    exec(compile(source, path, "exec"), vars(module))
    return module


@contextlib.contextmanager
def _running(path: Path) -> Iterator[None]:
    with located(path):
        try:
            yield
        except (AttributeError, KeyError, SyntaxError, TypeError) as error:
            cause = " ".join(str(error).split("\n")[:2])
            raise InputError(f"get_config() must return settings made by default_config(): {cause}") from None


def load_preset(name: str) -> types.ModuleType:
    path = find_preset(name)
    with _running(path):
        return _executed(path, path.read_bytes())


def load_config(preset: str, overrides: Mapping[str, Any] | None = None) -> Config:
    """Runs a preset's `get_config`, then applies overrides such as {"train.epochs": "5"}."""
    module = load_preset(preset)
    with _running(find_preset(preset)):
        values = module.get_config().to_dict()
    if start_from := (overrides or {}).get("start_from", values["start_from"]):
        from ctsearcher_jax.card import find_card  # It imports this module.

        with located("--config.start_from"):
            card = find_card(start_from)[1]
        values |= {"encoder": dataclasses.asdict(card.encoder), "model": dataclasses.asdict(card.model)}
    for key, text in (overrides or {}).items():
        *sections, leaf = key.split(".")
        section = values
        for name in sections:
            section = section.setdefault(name, {})
            if not isinstance(section, dict):
                raise InputError(f"there is no setting config.{key}: {name} is a value, not a group")
        section[leaf] = _Typed(text) if isinstance(text, str) else text
    return from_values(Config, values)


def load_sweep(preset: str, overrides: Mapping[str, str]) -> tuple[Sweep, dict[str, Config]]:
    """An override holds for every run, or for one if it starts with that run's name."""
    overrides = dict(overrides)
    sweep = load_preset(preset).get_sweep(_checked(bool, _Typed(overrides.pop("smoke", "False")), "config.smoke"))
    shared = {key: value for key, value in overrides.items() if key.partition(".")[0] not in sweep.runs}
    configs = {}
    for name, run in sweep.runs.items():
        own = {key.partition(".")[2]: value for key, value in overrides.items() if key.startswith(f"{name}.")}
        with located(name):
            configs[name] = load_config(run.preset, {**run.changes, **shared, **own})
        # A run that the sweep keeps from pretraining stays so, whatever the others' number of steps.
        if "pretrain.steps" not in own and not load_config(run.preset, run.changes).pretrain.steps:
            configs[name] = dataclasses.replace(configs[name], pretrain=PretrainConfig())
    if changed := [f"{key}={value}" for key, value in overrides.items() if not _PLACES.search(key)]:
        sweep = dataclasses.replace(sweep, notes=[*sweep.notes, f"Changed for this sweep: {', '.join(changed)}."])
    return sweep, configs


def descendants(kind: type) -> list[Any]:
    return [each for child in kind.__subclasses__() for each in (child, *descendants(child))]


def _kind_named(base: type, name: Any, key: str) -> type:
    kinds = {kind.name: kind for kind in descendants(base) if "name" in vars(kind)}
    if name not in kinds:
        raise InputError(f"{key}.name is {name!r}. Choose from {', '.join(kinds)}, or give its --model-file.")
    return kinds[name]


def from_values(kind: type[Settings], values: Any, key: str = "config") -> Settings:
    """Builds a config dataclass from nested dictionaries. Unknown keys and wrong types are errors."""
    if not isinstance(values, Mapping):
        raise InputError(f"{key} is a group of settings, and cannot be set to {values!r}")
    if kind in (EncoderConfig, ModelConfig):
        kind = _kind_named(kind, values.get("name"), key)
    hints = typing.get_type_hints(kind, include_extras=True)
    for name in values.keys() - hints.keys():
        close = difflib.get_close_matches(name, hints, n=1)
        advice = f"Did you mean {key}.{close[0]}?" if close else f"{key} has {', '.join(hints)}."
        raise InputError(f"there is no setting {key}.{name}. {advice}")
    return kind(**{name: _checked(hints[name], value, f"{key}.{name}") for name, value in values.items()})


def _literal(text: str) -> Any:
    try:
        return ast.literal_eval(text.capitalize() if text.lower() in ("true", "false", "none") else text)
    except (SyntaxError, ValueError):
        return str(text)


def _checked(hint: Any, value: Any, key: str) -> Any:
    if isinstance(hint, type) and dataclasses.is_dataclass(hint):
        return from_values(hint, value, key)
    origin, arguments = typing.get_origin(hint), typing.get_args(hint)
    if isinstance(value, _Typed):
        text, value = value, str(value) if hint is str else _literal(value)
        if origin is tuple and arguments[0] is str:
            value = [str(part).strip(" '\"") for part in text.strip("()[]").split(",") if part.strip()]
        elif origin is tuple and not isinstance(value, tuple | list):
            value = [_literal(part.strip()) for part in str(value).strip("()[]").split(",") if part.strip()]
    if origin in (types.UnionType, typing.Union):
        return None if value is None else _checked(arguments[0], value, key)
    if origin is typing.Annotated:
        value, within = _checked(arguments[0], value, key), arguments[1]
        if not within.lowest <= value <= within.highest:
            raise InputError(f"{key} is {value}, but must be from {within.lowest:g} to {within.highest:g}")
        return value
    if origin is tuple:
        if not isinstance(value, tuple | list) or (arguments[-1] is not ... and len(value) != len(arguments)):
            count = "a list of" if arguments[-1] is ... else len(arguments)
            raise InputError(f"{key} is {value!r}, but must be {count} values, separated by commas")
        return tuple(_checked(arguments[0], item, key) for item in value)
    if origin is typing.Literal:
        if value not in arguments:
            raise InputError(f"{key} is {value!r}. Choose from {', '.join(map(str, arguments))}.")
        return value
    if hint is float and type(value) is int:
        return float(value)
    if type(value) is not hint:
        expected = {int: "a whole number", float: "a number", bool: "True or False", str: "text"}[hint]
        raise InputError(f"{key} is {value!r}, but must be {expected}")
    return value


def flattened(settings: Any, prefix: str = "") -> dict[str, Any]:
    """Every setting of a config dataclass under its dotted key."""
    if not dataclasses.is_dataclass(settings):
        return {prefix[:-1]: settings}
    names = [field.name for field in dataclasses.fields(settings)]
    return {
        key: value for name in names for key, value in flattened(getattr(settings, name), f"{prefix}{name}.").items()
    }
