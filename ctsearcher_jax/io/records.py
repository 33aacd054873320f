"""A scanpath with what its file says about it."""

import dataclasses

from ctsearcher_jax.scanpath import Scanpath


@dataclasses.dataclass(frozen=True)
class Record:
    scanpath: Scanpath
    recording: str = ""  # What must stay on one side of a split, such as a patient.
    split: str = ""
    report: str = ""
    findings: tuple[str, ...] = ()
    simulated: bool = False
