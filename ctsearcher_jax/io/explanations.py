"""GazeXplain's explanation.json: for each stimulus and subject, a sentence per fixation."""

import itertools
import logging
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from ctsearcher_jax.errors import InputError, abridged, located
from ctsearcher_jax.io.locations import Location
from ctsearcher_jax.io.names import subject_name
from ctsearcher_jax.io.text import read_json_records
from ctsearcher_jax.scanpath import Scanpath

_LONG_WORDS, _SHORT_WORDS = 20, 5
LABELLED_BY = "LLaVA, revised by GazeXplain's authors"


def shortened(text: str) -> str:
    """The first sentence. Of a long one, the fewest leading clauses that reach five words."""
    sentence = " ".join(text.split()).split(". ")[0].rstrip(". ")
    if len(sentence.split()) >= _LONG_WORDS:
        beginnings = itertools.accumulate(sentence.split(", "), lambda start, clause: f"{start}, {clause}")
        sentence = next(each for each in beginnings if len(each.split()) >= _SHORT_WORDS)
    return sentence and f"{sentence}."


def explained(
    scanpaths: Sequence[Scanpath], path: Location, name_of: Callable[[Mapping[str, Any]], str]
) -> list[Scanpath]:
    """`name_of` gives a record's stimulus. A scanpath without a record stays without sentences."""

    def entry(fields: Mapping[str, Any]) -> tuple[tuple[str, str], list[str]]:
        texts = fields["explanation"]
        if not (isinstance(texts, list) and all(isinstance(text, str) for text in texts)):
            raise InputError("its explanation must be a list of sentences, one for each fixation")
        return (name_of(fields), subject_name(str(fields["subject"]))), texts

    with located(path):
        said: dict[tuple[str, str], list[str]] = {}
        for key, texts in read_json_records(path, entry):
            if said.setdefault(key, texts) != texts:
                raise InputError(f"{key[0]}, subject {key[1]}, has two different explanations. Keep one.")
        found = [said.get((each.name, each.subject)) for each in scanpaths]
        if not any(found):
            raise InputError("none of its records has the stimulus and subject of a scanpath")
        if wrong := [
            f"{each.name}, subject {each.subject} ({len(texts)} sentences for {len(each)} fixations)"
            for each, texts in zip(scanpaths, found, strict=True)
            if texts is not None and len(texts) != len(each)
        ]:
            raise InputError(f"explanations do not match their scanpath's length: {abridged(wrong)}")
    known = {(each.name, each.subject) for each in scanpaths}
    unpaired = {
        "scanpaths have no explanation": [key for key in sorted(known) if key not in said],
        "explanations have no scanpath": [key for key, texts in said.items() if texts and key not in known],
    }
    for problem, keys in unpaired.items():
        if keys:
            names = [f"{name}, subject {subject}" for name, subject in keys]
            logging.getLogger(__name__).info("%s: %d %s (%s).", path, len(keys), problem, abridged(names, 3))
    return [each.saying(map(shortened, texts or ())) for each, texts in zip(scanpaths, found, strict=True)]
