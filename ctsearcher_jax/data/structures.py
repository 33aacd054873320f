"""Sentences that name the structure under each fixation, from a label map."""

import re
from collections.abc import Iterable, Mapping

from ctsearcher_jax.errors import InputError, abridged, located
from ctsearcher_jax.io.locations import Location
from ctsearcher_jax.io.sheets import Column, Sheet
from ctsearcher_jax.io.text import read_json

OPENING = "The gaze is on the "


def _spoken(name: str) -> str:
    """TotalSegmentator's kidney_left is the left kidney."""
    words = " ".join(name.replace("_", " ").split()).lower()
    return re.sub(r"^(.*) (left|right)\b(.*)$", r"\2 \1\3", words)


def structure_sentences(labels: Iterable[int], names: Mapping[int, str]) -> list[str]:
    """Label 0 gets no sentence, unless it has a name."""
    labels = list(map(int, labels))
    if unnamed := sorted(set(labels) - names.keys() - {0}):
        raise InputError(f"there is no name for label {abridged(unnamed)}. Add it to the table of names.")
    return [f"{OPENING}{_spoken(names[label])}." if label in names else "" for label in labels]


def read_label_names(path: Location) -> dict[int, str]:
    """A table with the columns label and name, or JSON like {"1": "liver"}."""
    if not path.exists():
        raise InputError(f"{path} does not exist")
    with located(path):
        if path.suffix.lower() == ".json":
            content = read_json(path)
            if not (isinstance(content, dict) and all(key.strip().isdecimal() for key in content)):
                raise InputError('it must be like {"1": "liver", "2": "spleen"}')
            pairs = [(float(label), name) for label, name in content.items()]
        else:
            sheet = Sheet.read(
                path, {"label": Column(("index", "id", "value")), "name": Column(("structure", "organ"))}
            )
            pairs = list(zip(sheet.numbers("label")[:, 0].tolist(), sheet.text("name"), strict=True))
        names: dict[int, str] = {}
        for label, name in pairs:
            if label % 1 or not (isinstance(name, str) and name.strip()) or names.setdefault(int(label), name) != name:
                raise InputError(f"label {label:g} must be a whole number with one name")
    return names
