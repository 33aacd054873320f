"""Scores per true scanpath, and their means with intervals over recordings."""

import dataclasses
import functools
from collections.abc import Sequence
from typing import Any, TypedDict

import numpy as np
from jaxtyping import Bool, Float

BOOTSTRAP_DRAWS = 4000


class Estimate(TypedDict):
    mean: float | None
    ci95: list[float] | None
    n: int


@functools.lru_cache(maxsize=2)
def _resamples(groups: int) -> Float[np.ndarray, "draws groups"]:
    return np.random.default_rng(0).multinomial(groups, np.full(groups, 1 / groups), BOOTSTRAP_DRAWS).astype(float)


def estimate(
    values: Float[np.ndarray, "n"], groups: Sequence[str], weights: Float[np.ndarray, "n"] | None = None
) -> Estimate:
    """The weighted mean of what is not NaN, with a percentile bootstrap over groups, if there are two or more."""
    defined = ~np.isnan(values)
    if not defined.any():
        return {"mean": None, "ci95": None, "n": 0}
    values, weights = values[defined], np.ones(defined.sum()) if weights is None else weights[defined]
    _, group_of = np.unique(np.asarray(groups)[defined], return_inverse=True)
    totals, counts = np.bincount(group_of, values * weights), np.bincount(group_of, weights)
    interval = None
    if len(totals) > 1:
        draws = _resamples(len(totals))
        interval = np.percentile(draws @ totals / (draws @ counts), [2.5, 97.5]).tolist()
    return {"mean": float(totals.sum() / counts.sum()), "ci95": interval, "n": round(counts.sum())}


@dataclasses.dataclass(frozen=True)
class ScoreTable:
    """One row per scanpath. A metric without weights counts each row once."""

    names: list[str]
    subjects: list[str]
    recordings: list[str]
    values: dict[str, Float[np.ndarray, "rows"]]
    weights: dict[str, Float[np.ndarray, "rows"]] = dataclasses.field(default_factory=dict)

    def estimates(self, only: Bool[np.ndarray, "rows"] | bool = True) -> dict[str, Estimate]:
        return {
            metric: estimate(np.where(only, values, np.nan), self.recordings, self.weights.get(metric))
            for metric, values in self.values.items()
        }

    def minus(self, other: "ScoreTable") -> "ScoreTable":
        """Paired differences, for tables of the same true scanpaths."""
        return dataclasses.replace(
            self, values={metric: values - other.values[metric] for metric, values in self.values.items()}
        )

    def with_metric(
        self, metric: str, values: Float[np.ndarray, "rows"], weights: Float[np.ndarray, "rows"] | None = None
    ) -> "ScoreTable":
        return dataclasses.replace(
            self,
            values=self.values | {metric: values},
            weights=self.weights | ({} if weights is None else {metric: weights}),
        )

    @staticmethod
    def mean(tables: Sequence["ScoreTable"]) -> "ScoreTable":
        """Of repeated scorings of the same true scanpaths, leaving out what is NaN."""
        stacked = {
            metric: np.ma.masked_invalid([table.values[metric] for table in tables]) for metric in tables[0].values
        }
        return dataclasses.replace(
            tables[0], values={metric: each.mean(axis=0).filled(np.nan) for metric, each in stacked.items()}
        )

    @classmethod
    def concatenate(cls, tables: Sequence["ScoreTable"]) -> "ScoreTable":
        labels = [
            [label for table in tables for label in getattr(table, field)]
            for field in ("names", "subjects", "recordings")
        ]
        values, weights = (
            {
                metric: np.concatenate([getattr(table, field)[metric] for table in tables])
                for metric in getattr(tables[0], field)
            }
            for field in ("values", "weights")
        )
        return cls(labels[0], labels[1], labels[2], values, weights)

    def to_json(self) -> dict[str, Any]:
        def listed(columns: dict[str, np.ndarray]) -> dict[str, list[float | None]]:
            return {
                metric: [None if np.isnan(value) else value for value in column.tolist()]
                for metric, column in columns.items()
            }

        return vars(self) | {"values": listed(self.values), "weights": listed(self.weights)}

    @classmethod
    def from_json(cls, stored: dict[str, Any]) -> "ScoreTable":
        values, weights = (
            {metric: np.array(column, float) for metric, column in stored[field].items()}
            for field in ("values", "weights")
        )
        return cls(stored["names"], stored["subjects"], stored["recordings"], values, weights)
