"""A scanpath with what its file says about it."""

import dataclasses
from collections.abc import Callable, Iterable
from typing import Any

from ctsearcher_jax.io.names import recording_of
from ctsearcher_jax.scanpath import Scanpath


@dataclasses.dataclass(frozen=True)
class Record:
    scanpath: Scanpath
    recording: str = ""  # What must stay on one side of a split, such as a patient.
    split: str = ""
    report: str = ""
    findings: tuple[str, ...] = ()
    simulated: bool = False
    labelled_by: str = ""  # Where its sentences come from.


def records_by_name(records: Iterable[Record]) -> dict[str, list[Record]]:
    groups: dict[str, list[Record]] = {}
    for record in records:
        groups.setdefault(record.scanpath.name, []).append(record)
    return groups


def recordings_in(records: Iterable[Record]) -> Callable[[str], str]:
    """From a volume's name to its recording: what the records say, or else what the name does."""
    given = {record.scanpath.name: record.recording for record in records if record.recording}
    return lambda name: given.get(name) or recording_of(name)


def labellers(items: Iterable[Any]) -> str:
    """Where the sentences of some records, or of what was made from them, come from."""
    return "; ".join(dict.fromkeys(item.labelled_by for item in items if item.labelled_by))
