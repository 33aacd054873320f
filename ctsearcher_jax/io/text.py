"""Users' text files."""

import charset_normalizer
from etils.epath import Path

from ctsearcher_jax.errors import InputError


def read_text(path: Path) -> str:
    text = charset_normalizer.from_bytes(
        path.read_bytes(), threshold=1.0, cp_isolation=["utf_8", "utf_16", "cp1252"]
    ).best()
    if text is None:
        raise InputError("this is not a text file. Save it as CSV or JSON in UTF-8.")
    return str(text)
