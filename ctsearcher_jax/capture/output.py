"""Adds a captured reading to a folder in the release's layout. Of the DICOM, only voxels and geometry are written."""

import dataclasses
import itertools
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from etils.epath import Path

from ctsearcher_jax import files
from ctsearcher_jax.capture.findings import find_findings
from ctsearcher_jax.capture.mapping import Mapped
from ctsearcher_jax.capture.speech import TRANSCRIPT_HEADER, Utterance, said_at
from ctsearcher_jax.errors import InputError
from ctsearcher_jax.io import read_volume, release, write_volume
from ctsearcher_jax.io.dicom import Series
from ctsearcher_jax.io.manifest import write_manifest
from ctsearcher_jax.io.names import recording_of
from ctsearcher_jax.io.records import Record
from ctsearcher_jax.io.scanpaths import read_records
from ctsearcher_jax.io.sheets import write_csv
from ctsearcher_jax.scanpath import Scanpath
from ctsearcher_jax.volume import Volume

_FIXATION_HEADER = ("name", "subject", "x", "y", "z", "duration_s", "start_s", "fixation", "series", "image", "speech")


@dataclasses.dataclass(frozen=True)
class Destination:
    dataset: Path
    recording: int
    subject: str
    patient: str

    @property
    def folder(self) -> Path:
        """For all that only this reading has."""
        return self.dataset / "readings" / f"{self.recording}_{self.subject}"

    @property
    def summary(self) -> Path:
        return self.folder / "summary.json"

    def _is_ours(self, record: Record) -> bool:
        return (recording_of(record.scanpath.name), record.scanpath.subject) == (str(self.recording), self.subject)

    def _add_volume(self, name: str, series: Series, others: Sequence[Record]) -> None:
        path = self.dataset / release.VOLUMES / f"{name}.nii.gz"
        volume = Volume.on(series.geometry, series.voxels()).evened()
        if any(record.scanpath.name == name for record in others) and path.exists():
            if read_volume(path).content_digest() != volume.content_digest():
                raise InputError(f"{path} is another scan, which another reader has read. Choose another --recording.")
        else:
            write_volume(path, volume, None)

    def write(
        self, mapped: Mapped, series: Mapping[int, Series], utterances: Sequence[Utterance], summary: dict[str, Any]
    ) -> None:
        """Replaces an earlier capture of this reading. The summary comes last."""
        report, manifest, rows = " ".join(each.text for each in utterances), self.dataset / release.MANIFEST, []
        findings = find_findings(report)
        with files.exclusive(self.dataset, wait=True):
            others = [each for each in read_records(manifest) if not self._is_ours(each)] if manifest.exists() else []
            records = []
            for number in dict.fromkeys(piece.series for piece in mapped.pieces):
                pieces, geometry = [piece for piece in mapped.pieces if piece.series == number], series[number].geometry
                name = f"{self.recording}_{number}_{geometry.even.shape[2]}"
                seen = Scanpath(
                    np.array([(*each.position_vox, each.duration_s) for each in pieces]), geometry, name, self.subject
                )
                moved = seen.evened().saying(said_at(utterances, each.start_s + each.duration_s / 2) for each in pieces)
                scanpath = dataclasses.replace(moved, fixations=moved.fixations.round(6))
                self._add_volume(name, series[number], others)
                records.append(
                    Record(
                        scanpath,
                        self.patient,
                        "",
                        report,
                        tuple(map(str, findings)),
                        labelled_by="dictation" * bool(scanpath.sentences),
                    )
                )
                for piece, fixation, speech in itertools.zip_longest(
                    pieces, scanpath.fixations.tolist(), scanpath.sentences
                ):
                    rows.append(
                        [
                            name,
                            self.subject,
                            *fixation,
                            round(piece.start_s, 6),
                            piece.fixation,
                            number,
                            piece.image,
                            speech or "",
                        ]
                    )
            write_csv(self.folder / "fixations.csv", _FIXATION_HEADER, sorted(rows, key=lambda row: row[6]))
            write_csv(self.folder / "transcript.csv", TRANSCRIPT_HEADER, map(dataclasses.astuple, utterances))
            table = ([each.label, " ".join(each.locations), each.size_mm] for each in findings)
            write_csv(self.folder / "findings.csv", ("finding", "locations", "size_mm"), table)
            write_manifest(manifest, others + records)
            volumes = {record.scanpath.name: len(record.scanpath) for record in records}
            files.write_json(self.summary, summary | {"volumes": volumes, "findings": len(findings)})
