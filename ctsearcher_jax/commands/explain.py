"""`ctsearcher explain`."""

import dataclasses
import logging
from typing import Any

from etils.epath import Path

from ctsearcher_jax import files
from ctsearcher_jax.commands.shared import plan_outputs
from ctsearcher_jax.errors import InputError, abridged, located
from ctsearcher_jax.evaluation.tables import Table
from ctsearcher_jax.io import read_volume
from ctsearcher_jax.io.records import Record
from ctsearcher_jax.io.scanpaths import read_records
from ctsearcher_jax.io.tables import write_table
from ctsearcher_jax.scanpath import Scanpath
from ctsearcher_jax.settings import load_preset
from ctsearcher_jax.training.explainer import LABELLED_BY, NOT_A_DIAGNOSIS
from ctsearcher_jax.training.run import load_run
from ctsearcher_jax.viz.viewer import viewer_page
from ctsearcher_jax.volume import Volume

_log = logging.getLogger(__name__)


def _table(scanpath: Scanpath) -> Table:
    rows = [
        [str(number), *(f"{value:.{digits}f}" for value, digits in zip(fixation, (1, 1, 0, 2), strict=True)), sentence]
        for number, (fixation, sentence) in enumerate(zip(scanpath.fixations, scanpath.sentences, strict=False), 1)
    ]
    return Table(
        f"{scanpath.name}, subject {scanpath.subject}", ["fixation", "x", "y", "z", "duration_s", "sentence"], rows
    )


def _recorded(path: str, volume: Volume) -> list[Record]:
    records = read_records(path)
    if not (own := [record for record in records if record.scanpath.name == volume.name]):
        names = dict.fromkeys(record.scanpath.name for record in records)
        raise InputError(f"{path} has no scanpath on {volume.name}. It has: {abridged(names)}.")
    with located(path):
        return [dataclasses.replace(record, scanpath=record.scanpath.on(volume.geometry)) for record in own]


def run(
    run: str,
    volume: str,
    scanpath: str | None,
    out: str | None,
    model_file: str | None,
    overwrite: bool,
    **sampling: Any,
) -> None:
    if scanpath and (sampling["samples"] > 1 or sampling["temperature"] is not None):
        raise InputError("--samples and --temperature are for predicted scanpaths, and do not go with --scanpath")
    if model_file:
        load_preset(model_file)
    trained, endings = load_run(run), ("_explained.csv", "_explained.html")
    outputs = plan_outputs([volume], out, endings, overwrite)[Path(volume)] if out else None
    seen, mark = read_volume(volume), LABELLED_BY + ", trained on simulated data" * trained.card.simulated
    if scanpath:
        records = _recorded(scanpath, seen)
        scanpaths = trained.explain(seen, [record.scanpath for record in records], **sampling)
    else:
        scanpaths = trained.explain(seen, **sampling)
        records = [Record(each, simulated=trained.card.simulated) for each in scanpaths]
    caveats = list(dict.fromkeys([NOT_A_DIAGNOSIS, *trained.card.caveats]))
    if outputs is None:
        print(*(_table(each).markdown() for each in scanpaths), *caveats, sep="\n")
        return
    files.write_text(outputs[1], viewer_page(seen, {"recorded" if scanpath else "model": scanpaths}, caveats))
    said = zip(records, scanpaths, strict=True)
    write_table(outputs[0], [dataclasses.replace(record, scanpath=each, labelled_by=mark) for record, each in said])
    _log.info("Wrote %s and %s\n%s", outputs[0], outputs[1].name, "\n".join(caveats))
