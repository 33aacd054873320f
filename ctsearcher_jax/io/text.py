"""Users' text files."""

import json
from collections.abc import Callable, Mapping
from typing import Any, TypeVar

import charset_normalizer

from ctsearcher_jax.errors import InputError, located, one_problem
from ctsearcher_jax.io.locations import Location

_ENCODINGS = ["utf_8", "utf_16", "cp1252"]  # In order of preference: almost any bytes are valid in the last.
Parsed = TypeVar("Parsed")


def read_text(path: Location) -> str:
    readings = charset_normalizer.from_bytes(path.read_bytes(), threshold=1.0, cp_isolation=_ENCODINGS)
    if (text := min(readings, key=lambda each: _ENCODINGS.index(each.encoding), default=None)) is None:
        raise InputError("this is not a text file. Save it as CSV or JSON in UTF-8.")
    return str(text)


def read_json(path: Location) -> Any:
    try:
        return json.loads(read_text(path))
    except json.JSONDecodeError as error:
        raise InputError(f"this is not valid JSON: {error}") from None


def read_json_records(path: Location, parse: Callable[[Mapping[str, Any]], Parsed]) -> list[Parsed]:
    """A list of objects, or an object whose values are such lists. `parse` sees lower-case keys, and no empty value."""
    content = read_json(path)
    is_grouped = isinstance(content, dict) and not any(isinstance(value, str) for value in content.values())
    groups = content.values() if is_grouped else [content]
    entries = [entry for group in groups for entry in (group if isinstance(group, list) else [group])]
    parsed = []
    for number, entry in enumerate(entries, start=1):
        with located(f"record {number}"), one_problem():
            if not isinstance(entry, dict):
                raise InputError(f"expected an object with named fields, found {str(entry)[:40]}")
            fields = {key.strip().lower(): value for key, value in entry.items() if value not in (None, "")}
            parsed.append(parse(_Fields(fields)))
    return parsed


class _Fields(dict[str, Any]):
    def __missing__(self, key: str) -> Any:
        raise InputError(f"it has no {key}")
