"""CT-ScanGaze's manifest: a list of records, or an object whose values are such lists."""

import dataclasses
import json
from typing import Any

import numpy as np
from etils.epath import Path

from ctsearcher_jax.errors import InputError, located
from ctsearcher_jax.io.names import subject_name, volume_name
from ctsearcher_jax.io.text import read_text
from ctsearcher_jax.scanpath import Scanpath

MANIFEST = "mds_report.json"
VOLUMES = "cts"
FINDINGS = "findings"


@dataclasses.dataclass(frozen=True)
class Record:
    scanpath: Scanpath
    report: str
    findings: tuple[str, ...]


def _record(entry: Any) -> Record:
    if not isinstance(entry, dict):
        raise InputError(f"expected an object with name, subject, X, Y, Z and T, found {str(entry)[:40]}")
    fields = {key.strip().lower(): value for key, value in entry.items() if value not in (None, "")}
    if missing := [key for key in ("name", "subject", "X", "Y", "Z", "T") if key.lower() not in fields]:
        raise InputError(f"it has no {', '.join(missing)}")
    name = volume_name(str(fields["name"]))
    if not all(isinstance(fields[key], list) for key in "xyzt"):
        raise InputError(f"X, Y, Z and T of {name} must be lists of numbers")
    if len({len(fields[key]) for key in "xyzt"}) > 1:
        lengths = ", ".join(f"{key.upper()} has {len(fields[key])}" for key in "xyzt")
        raise InputError(f"the lists of {name} differ in length: {lengths}. Each needs one value per fixation.")
    if fields.get("length") not in (None, len(fields["x"]), str(len(fields["x"]))):
        raise InputError(f"{name} has length {fields['length']} but {len(fields['x'])} fixations. Correct one.")
    fixations = np.array(list(zip(*(fields[key] for key in "xyzt"), strict=True)), object)
    findings = fields.get("findings", [])
    return Record(
        Scanpath(fixations, None, name, subject_name(str(fields["subject"]))),
        str(fields.get("report", "")),
        tuple(map(str, findings if isinstance(findings, list) else [findings])),
    )


def read_manifest(path: Path) -> list[Record]:
    try:
        content = json.loads(read_text(path))
    except json.JSONDecodeError as error:
        raise InputError(f"this is not valid JSON: {error}") from None
    groups = [content] if not isinstance(content, dict) or "name" in content else content.values()
    entries = [entry for group in groups for entry in (group if isinstance(group, list) else [group])]
    records = []
    for number, entry in enumerate(entries, start=1):
        with located(f"record {number}"):
            records.append(_record(entry))
    return records
