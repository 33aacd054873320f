"""A sweep's tables, with the paper's figures under ours where they are of the same data."""

import dataclasses
from collections.abc import Mapping, Sequence

import numpy as np

from ctsearcher_jax.evaluation.experiment import summarise
from ctsearcher_jax.evaluation.statistics import Estimate, ScoreTable, estimate
from ctsearcher_jax.evaluation.tables import Table, formatted
from ctsearcher_jax.io.names import recording_of
from ctsearcher_jax.metrics import score_pairs, simplify
from ctsearcher_jax.scanpath import Scanpath
from ctsearcher_jax.sweep import Comparison, Simplification

Rows = dict[str, dict[str, Estimate]]
_PUBLISHED = "as published"
_SPATIAL = tuple(f"multimatch_{part}" for part in ("vector", "direction", "length", "position"))


def estimates_of(rows: Mapping[str, ScoreTable]) -> Rows:
    """A run's results under one protocol, and the paper's mSM as `scanmatch_mean`."""
    extended = {
        name: table.with_metric("scanmatch_mean", (table.values["scanmatch"] + table.values["scanmatch_duration"]) / 2)
        for name, table in rows.items()
    }
    return summarise({"": extended})[""]


def comparison_table(comparison: Comparison, results: Mapping[str, Rows], with_published: bool) -> Table:
    cells = []
    for line in comparison.lines:
        rows, prefix = results[line.run], line.row.removesuffix("*")
        for row in [name for name in rows if name.startswith(prefix)] if prefix != line.row else [line.row]:
            label = f"{line.label} {row.removeprefix(prefix)}".strip()
            cells.append([label, *(formatted(rows[row].get(metric)) for metric in comparison.metrics)])
            if with_published and label in comparison.published:
                figures = ("-" if value is None else f"{value:g}" for value in comparison.published[label])
                cells.append([f"{label}, {_PUBLISHED}", *figures])
    return Table(comparison.caption, ["", *comparison.metrics], cells)


def simplification_tables(
    spec: Simplification, originals: Sequence[Scanpath], max_duration_s: float, protocol: str, with_published: bool
) -> list[Table]:
    simplified = [simplify(each, max_duration_s) for each in originals]
    totals = {"ours": [sum(map(len, group)) for group in (originals, simplified)], _PUBLISHED: spec.published_fixations}
    counts = [
        [label, f"{before:,}", f"{after:,}", f"{1 - after / before:.1%}"] for label, (before, after) in totals.items()
    ]
    scores, recordings = (
        score_pairs(originals, simplified, protocol=protocol),
        [recording_of(each.name) for each in originals],
    )
    columns = [*(scores[metric] for metric in _SPATIAL), np.mean([scores[metric] for metric in _SPATIAL], axis=0)]
    published = (*spec.published_multimatch, np.mean(spec.published_multimatch))
    similarity = [
        ["ours", *(formatted(estimate(column, recordings)) for column in columns)],
        [_PUBLISHED, *(f"{value:.3f}" for value in published)],
    ]
    tables = [
        Table(
            "Table III. Fixations before and after simplification.", ["", "original", "simplified", "reduction"], counts
        ),
        Table("Table IV. MultiMatch between original and simplified scanpaths.", ["", *_SPATIAL, "mean"], similarity),
    ]
    return [dataclasses.replace(table, rows=table.rows[: 1 + with_published]) for table in tables]
