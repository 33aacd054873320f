"""CT-ScanGaze's manifest: a list of records, or an object whose values are such lists."""

import json
from collections.abc import Mapping, Sequence
from typing import Any

from etils.epath import Path

from ctsearcher_jax.errors import InputError
from ctsearcher_jax.files import write_text
from ctsearcher_jax.io.locations import Location
from ctsearcher_jax.io.names import subject_name, volume_name
from ctsearcher_jax.io.records import Record
from ctsearcher_jax.io.text import read_json_records
from ctsearcher_jax.scanpath import Scanpath


def _record(fields: Mapping[str, Any]) -> Record:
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
    fixations: Any = list(zip(*(fields[key] for key in "xyzt"), strict=True))
    findings, sentences = fields.get("findings", []), fields.get("sentences", fields.get("explanation", []))
    if not (isinstance(sentences, list) and all(isinstance(each, str) for each in sentences)):
        raise InputError(f"the sentences of {name} must be a list of texts, one for each fixation")
    return Record(
        Scanpath(fixations, None, name, subject_name(str(fields["subject"])), tuple(sentences)),
        subject_name(str(fields.get("patient", fields.get("recording", "")))),
        str(fields.get("split", "")).strip(),
        str(fields.get("report", "")),
        tuple(map(str, findings if isinstance(findings, list) else [findings])),
        fields.get("simulated") is True,
        str(fields.get("labelled_by", "")),
    )


def read_manifest(path: Location) -> list[Record]:
    return read_json_records(path, _record)


def write_manifest(path: Path, records: Sequence[Record]) -> None:
    def entry(record: Record) -> dict[str, Any]:
        scanpath = record.scanpath
        is_number = scanpath.subject.isdecimal() and scanpath.subject == str(int(scanpath.subject))
        fields = {"name": scanpath.name, "subject": int(scanpath.subject) if is_number else scanpath.subject}
        fields |= {"task": "freeview", "length": len(scanpath)}
        fields |= dict(zip("XYZT", scanpath.fixations.T.tolist(), strict=True))
        fields |= {"sentences": scanpath.sentences} if scanpath.sentences else {}
        return fields | {key: value for key, value in vars(record).items() if key != "scanpath" and value}

    write_text(path, json.dumps(list(map(entry, records))) + "\n")
