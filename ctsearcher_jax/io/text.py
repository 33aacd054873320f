"""Users' text files."""

import json
from typing import Any

import charset_normalizer

from ctsearcher_jax.errors import InputError
from ctsearcher_jax.io.locations import Location


def read_text(path: Location) -> str:
    text = charset_normalizer.from_bytes(
        path.read_bytes(), threshold=1.0, cp_isolation=["utf_8", "utf_16", "cp1252"]
    ).best()
    if text is None:
        raise InputError("this is not a text file. Save it as CSV or JSON in UTF-8.")
    return str(text)


def read_json(path: Location) -> Any:
    try:
        return json.loads(read_text(path))
    except json.JSONDecodeError as error:
        raise InputError(f"this is not valid JSON: {error}") from None
