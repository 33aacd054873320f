"""`ctsearcher annotate`."""

import dataclasses
import logging
from collections.abc import Callable, Sequence

from etils.epath import Path
from tqdm import tqdm

from ctsearcher_jax import files
from ctsearcher_jax.annotation.annotator import Annotator
from ctsearcher_jax.annotation.describer import CAPTION_PROMPT, CIRCLE_PROMPT, Describer
from ctsearcher_jax.annotation.groups import FOVEA_DEG
from ctsearcher_jax.data.structures import read_label_names, structure_sentences
from ctsearcher_jax.errors import InputError, abridged, located
from ctsearcher_jax.evaluation.user_files import placed
from ctsearcher_jax.io import VolumeFolder
from ctsearcher_jax.io.locations import location
from ctsearcher_jax.io.names import volume_name
from ctsearcher_jax.io.scanpaths import TABLE_SUFFIXES, read_records
from ctsearcher_jax.io.tables import write_table
from ctsearcher_jax.io.text import read_text
from ctsearcher_jax.metrics.sequence import labels_under
from ctsearcher_jax.scanpath import Scanpath, by_name

Labeller = Callable[[str, Sequence[Scanpath]], list[Scanpath]]
_log = logging.getLogger(__name__)


def _by_label_maps(maps: VolumeFolder, names_file: str) -> Labeller:
    names = read_label_names(location(names_file))

    def label(name: str, scanpaths: Sequence[Scanpath]) -> list[Scanpath]:
        labels = maps.read(name)
        with located(maps.path(name)):
            under = [labels_under(each.positions_vox, each.grid, labels) for each in scanpaths]
            return [
                each.saying(structure_sentences(found, names)) for each, found in zip(scanpaths, under, strict=True)
            ]

    return label


def _chosen(only: str | None, known: Sequence[str]) -> list[str]:
    if only is None:
        return list(known)
    with located(only):
        names = list(dict.fromkeys(filter(None, map(volume_name, read_text(location(only)).splitlines()))))
        if unknown := sorted(set(names) - set(known)):
            raise InputError(f"there is no scanpath on {abridged(unknown)}")
    return names


def run(
    scanpaths: str,
    volumes: str,
    out: str,
    model: str,
    groups: int | None,
    window_deg: float | None,
    caption: bool,
    only: str | None,
    labels: str | None,
    names: str | None,
    overwrite: bool,
) -> None:
    if Path(out).suffix.lower() not in TABLE_SUFFIXES:
        raise InputError(f"--out {out} must be a .csv or .tsv file")
    if Path(out).resolve() == Path(scanpaths).resolve():
        raise InputError("--out must be a new table: it gets only the columns that we read")
    if bool(labels) != bool(names):
        raise InputError("--labels and --names go together")
    if not overwrite:
        files.refuse_existing([Path(out)])
    records, folder = read_records(scanpaths), VolumeFolder(volumes)
    named = by_name(record.scanpath for record in records)
    chosen = _chosen(only, list(named))
    if labels and names:
        maps = VolumeFolder(labels)
        maps.require(chosen)
        label, labelled_by = _by_label_maps(maps, names), "label maps"
    else:
        describe = Describer(model, CAPTION_PROMPT if caption else CIRCLE_PROMPT)
        window_deg = window_deg or (FOVEA_DEG if caption else None)
        annotate = Annotator(describe, Path(f"{out}.answers"), groups, window_deg, circle=not caption)
        label, labelled_by = lambda name, group: annotate(folder.read(name), group), f"the model {model}"
    folder.require(chosen)
    on_volumes, done = {name: placed(named[name], folder, scanpaths) for name in chosen}, {}
    for name in tqdm(chosen, "Annotating", unit="volume"):
        done |= dict(zip(named[name], label(name, on_volumes[name]), strict=True))
    marked = labelled_by if labels else f"{labelled_by} (model-labelled)"
    write_table(
        out,
        [
            dataclasses.replace(record, scanpath=done[record.scanpath], labelled_by=marked)
            if record.scanpath in done
            else record
            for record in records
        ],
    )
    sentences = [sentence for scanpath in done.values() for sentence in scanpath.sentences]
    counts = sum(map(bool, sentences)), sum(map(len, done)), len(chosen)
    _log.info("Wrote %s: sentences for %d of the %d fixations on %d volumes, from %s.", out, *counts, marked)
    if replaced := sum(bool(sentence) for scanpath in done for sentence in scanpath.sentences):
        _log.info("They replace %d earlier sentences, which are still in %s.", replaced, scanpaths)
