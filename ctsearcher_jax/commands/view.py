"""`ctsearcher view`."""

import logging
from collections.abc import Collection, Sequence

from etils.epath import Path

from ctsearcher_jax import files
from ctsearcher_jax.errors import InputError, abridged, located
from ctsearcher_jax.io import read_geometry, read_volume
from ctsearcher_jax.io.names import subject_name, volume_name
from ctsearcher_jax.io.records import Record, labellers
from ctsearcher_jax.io.scanpaths import read_records
from ctsearcher_jax.io.volumes import name_of
from ctsearcher_jax.viz.scene import Scene
from ctsearcher_jax.viz.viewer import MAX_MB, viewer_page

_REPLAYS, _FIGURES = (".mp4", ".gif"), (".png", ".pdf")
_log = logging.getLogger(__name__)


def _labels(paths: Sequence[str], given: Sequence[str] | None) -> Sequence[str]:
    stems = [Path(path).stem for path in paths]
    labels = given or (stems if len(set(stems)) == len(stems) else paths)
    if not len(set(labels)) == len(labels) == len(paths):
        raise InputError(f"give --labels a different word for each of the {len(paths)} scanpath files")
    return labels


def _records_on(path: str, names: Collection[str], subject: str | None) -> list[Record]:
    """Those of one volume, with the subject's first."""
    records = read_records(path)
    if not (own := [each for each in records if each.scanpath.name in names]):
        raise InputError(
            f"{path} has no scanpath named {' or '.join(sorted(names))}. Pass --name with the one that means this "
            f"volume: {abridged(sorted({each.scanpath.name for each in records}))}."
        )
    subjects = dict.fromkeys(each.scanpath.subject for each in own)
    if subject is not None and subject not in subjects:
        raise InputError(f"{path} has no subject {subject} on this volume. Choose from {abridged(subjects, 20)}.")
    return sorted(own, key=lambda each: each.scanpath.subject != subject)


def run(
    volume: str,
    scanpaths: Sequence[str],
    out: str,
    labels: Sequence[str] | None,
    subjects: Sequence[str] | None,
    name: str | None,
    window: str | None,
    heatmap: bool,
    speed: float,
    figure: str,
    max_mb: float | None,
    any_intensities: bool,
    overwrite: bool,
) -> None:
    target = Path(out)
    if (suffix := target.suffix.lower()) not in (".html", *_REPLAYS, *_FIGURES):
        raise InputError(f"{out} must end in .html for the viewer, .mp4 or .gif for a replay, or .png or .pdf")
    if not overwrite:
        files.refuse_existing([target])
    if subjects and len(subjects) != len(scanpaths):
        raise InputError(
            f"give --subjects one subject for each of the {len(scanpaths)} scanpath files. "
            "To show two of one file, name it twice."
        )
    geometry, names = read_geometry(volume), {name_of(Path(volume)), *([volume_name(name)] if name else [])}
    groups, simulated, notes = {}, [], []
    for index, (label, path) in enumerate(zip(_labels(scanpaths, labels), scanpaths, strict=True)):
        records = _records_on(path, names, subject_name(subjects[index]) if subjects else None)
        with located(path):
            groups[label] = [each.scanpath.on(geometry) for each in records]
        simulated += [label] * any(each.simulated for each in records)
        notes += [f"The sentences of {label} come from {labellers(records)}."] * bool(labellers(records))
    caveats = [f"Gaze that is simulated, or from a model of simulated data: {', '.join(simulated)}."] * bool(simulated)
    caveats += notes
    scan = read_volume(volume)
    with located(volume):
        scan.check_intensities(any_intensities)

    # Matplotlib takes longer to import than a page takes to write.
    if suffix in _REPLAYS:
        from ctsearcher_jax.viz.movies import write_replay

        write_replay(target, Scene(scan, groups, caveats, window), speed, heatmap)
    elif suffix in _FIGURES:
        from ctsearcher_jax.viz import figures

        draw = figures.numbered_fixations if figure == "fixations" else figures.navigation_and_heatmaps
        figures.write(target, draw(Scene(scan, groups, caveats, window), heatmap))
    else:
        page = viewer_page(scan, groups, caveats, window=window, heatmap=heatmap, speed=speed, max_mb=max_mb or MAX_MB)
        files.write_text(target, page)
    _log.info("Wrote %s", target)
