"""`ctsearcher score`."""

import json as json_module
import logging
from collections.abc import Sequence

import numpy as np
from etils.epath import Path

from ctsearcher_jax import files
from ctsearcher_jax.errors import InputError
from ctsearcher_jax.evaluation.scoring import Scores, default_metrics, score_comparisons
from ctsearcher_jax.evaluation.statistics import ScoreTable
from ctsearcher_jax.evaluation.tables import Table
from ctsearcher_jax.evaluation.user_files import match_files, score_sentence_files, space_of
from ctsearcher_jax.io import VolumeFolder
from ctsearcher_jax.io.sheets import write_csv
from ctsearcher_jax.metrics.protocols import find_protocol

_log = logging.getLogger(__name__)


def _undefined(scores: Scores) -> list[str]:
    """Says which pairs, and which true scanpaths, each mean leaves out."""
    metrics_of: dict[str, list[str]] = {}
    for metric, means in scores.per_truth.values.items():
        if len(pairs := np.flatnonzero(np.isnan(scores.per_pair.get(metric, [])))):
            truth, prediction = scores.pairs[pairs[0]]
            example = f"{truth.name}, subject {truth.subject} against {prediction.subject}"
            metrics_of.setdefault(
                f"{len(pairs)} of {len(scores.pairs)} pairs are too short (the first: {example})", []
            ).append(metric)
        elif count := np.isnan(means).sum():
            metrics_of.setdefault(
                f"{count} of {len(means)} true scanpaths have nothing to be compared with", []
            ).append(metric)
    return [f"Left out of {', '.join(metrics)}: {reason}." for reason, metrics in metrics_of.items()]


def _print(scores: ScoreTable, counts: str, notes: Sequence[str], json: bool, latex: bool) -> None:
    caption = f"{counts}, {len(set(scores.recordings))} recordings. Means with 95% bootstrap intervals over recordings."
    if json:
        _log.info(caption)
        print(json_module.dumps(scores.estimates(), indent=1))
    else:
        table = Table.of(caption, {"score": scores.estimates()})
        print(table.latex() if latex else table.markdown())
    for note in notes:
        _log.info(note)


def run(
    truth: str,
    predicted: str,
    volumes: str | None,
    shape: Sequence[int] | None,
    spacing: Sequence[float] | None,
    protocol: str,
    metrics: Sequence[str] | None,
    labels: str | None,
    between_readers: bool,
    sentences: str | None,
    pairs: str | None,
    json: bool,
    latex: bool,
    overwrite: bool,
) -> None:
    rules = find_protocol(protocol)
    if sentences:
        if metrics or labels or between_readers or pairs:
            raise InputError("--sentences does not go with --metrics, --labels, --between-readers or --pairs")
        table, notes = score_sentence_files(
            truth, predicted, space_of(volumes, shape, spacing), sentences == "fixation"
        )
        _print(table, f"Sentences, by {sentences}: {len(table.names)} {sentences}s", notes, json, latex)
        return
    if pairs and not overwrite:
        files.refuse_existing([Path(pairs)])
    matched = match_files(truth, predicted, space_of(volumes, shape, spacing), between_readers)
    read_labels = VolumeFolder(labels).read if labels else None
    scores = score_comparisons(matched.comparisons, rules, metrics or default_metrics(rules, bool(labels)), read_labels)
    label = rules.label([comparison.truths[0].grid for comparison in matched.comparisons])
    if pairs:
        columns = [column.tolist() for column in scores.per_pair.values()]
        rows = (
            [truth.name, truth.subject, other.subject, label, *values]
            for (truth, other), *values in zip(scores.pairs, *columns, strict=True)
        )
        write_csv(pairs, ["name", "truth_subject", "predicted_subject", "protocol", *scores.per_pair], rows)
    counts = f"Protocol {label}: {len(scores.pairs)} pairs, {len(scores.per_truth.names)} true scanpaths"
    _print(scores.per_truth, counts, matched.notes + _undefined(scores), json, latex)
