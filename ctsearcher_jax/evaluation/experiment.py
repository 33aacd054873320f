"""Scores a trained model, and the reference rows, on a dataset's test split. It knows no model by name."""

import dataclasses
import functools
import itertools
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
from jaxtyping import Float

from ctsearcher_jax import files, hosts
from ctsearcher_jax.config import EvaluationConfig
from ctsearcher_jax.data import Case, Dataset
from ctsearcher_jax.evaluation.prior import SpatialPrior
from ctsearcher_jax.evaluation.references import Reference, reference_rows
from ctsearcher_jax.evaluation.scoring import Comparison, default_metrics, score_comparisons
from ctsearcher_jax.evaluation.statistics import Estimate, ScoreTable
from ctsearcher_jax.metrics.protocols import find_protocol
from ctsearcher_jax.scanpath import Scanpath
from ctsearcher_jax.training.run import Predictor

INFORMATION_GAIN = "information_gain_bits"
DIFFERENCE, BY_READER = "model_minus_", "model_reader_"
_NEED_DURATIONS = ("scanmatch_duration", "multimatch_duration", "multimatch", "ss", "semss")
Tables = dict[str, dict[str, ScoreTable]]  # By protocol, then row.
Results = dict[str, dict[str, dict[str, Estimate]]]


@dataclasses.dataclass(frozen=True)
class ModelRow:
    predictor: Predictor
    inputs: Callable[[Case], dict[str, np.ndarray]]
    temperature: float


@dataclasses.dataclass(frozen=True)
class _Output:
    """A row's work on one case."""

    draws: list[list[Scanpath]] | None  # One list per sampling seed. None stands for the other readers.
    mean_log_probs: list[float] | None  # Per true scanpath.


def shuffled(row: ModelRow, dataset: Dataset) -> ModelRow:
    """Shows the model the next test volume from another recording, or a training volume if there is none."""

    def inputs(case: Case) -> dict[str, np.ndarray]:
        index = dataset.test.index(case)
        later = itertools.chain(dataset.test[index:], dataset.test[:index], dataset.train)
        return row.inputs(next(other for other in later if other.recording != case.recording))

    return dataclasses.replace(row, inputs=inputs)


@dataclasses.dataclass(frozen=True, eq=False)
class Evaluation:
    dataset: Dataset
    config: EvaluationConfig
    seed: int

    @functools.cached_property
    def _train(self) -> list[Scanpath]:
        return [scanpath for case in self.dataset.train for scanpath in case.scanpaths]

    @functools.cached_property
    def _prior(self) -> SpatialPrior:
        return SpatialPrior.fit(
            self._train, [scanpath for case in self.dataset.validation for scanpath in case.scanpaths]
        )

    def _seeds(self, case: Case) -> list[int]:
        return [int(files.digest(self.seed, case.name, draw)[:8], 16) for draw in range(self.config.seeds)]

    def _readers(self, case: Case) -> list[str | None]:
        """Whom each sample imitates."""
        readers = [truth.subject for truth in case.scanpaths] if self.config.paired else [None]
        return [reader for reader in readers for _ in range(self.config.samples)]

    def _run_model(self, name: str, row: ModelRow) -> list[_Output]:
        def run(case: Case) -> dict[str, Any]:
            context = row.predictor.encode(row.inputs(case), case.geometry)
            draws = [
                row.predictor.sample(context, case.geometry, case.name, self._readers(case), seed, row.temperature)
                for seed in self._seeds(case)
            ]
            truths = (
                case.scanpaths
                if self.config.paired
                else [dataclasses.replace(each, subject="") for each in case.scanpaths]
            )
            log_probs = row.predictor.bin_log_probs(context, truths, self._prior.bins)
            return {
                "draws": [[scanpath.fixations.tolist() for scanpath in draw] for draw in draws],
                "means": log_probs and [float(each.mean(dtype=np.float64)) for each in log_probs],
            }

        def output(case: Case, done: dict[str, Any]) -> _Output:
            draws = [
                [Scanpath(rows, case.geometry, case.name, str(number)) for number, rows in enumerate(draw)]
                for draw in done["draws"]
            ]
            return _Output(draws, done["means"])

        cases = hosts.progress(hosts.share(self.dataset.test), f"Sampling {name}", unit="volume")
        return list(map(output, self.dataset.test, hosts.gather([run(case) for case in cases])))

    def _run_reference(self, row: Reference, case: Case) -> _Output:
        count = len(self._readers(case))
        draws = [row.sample(case.geometry, case.name, count, np.random.default_rng(seed)) for seed in self._seeds(case)]
        return _Output(draws, row.density and [row.density.bin_log_probs(truth).mean() for truth in case.scanpaths])

    @functools.cached_property
    def _prior_log_probs(self) -> Float[np.ndarray, "truths"]:
        return np.array(
            [self._prior.bin_log_probs(truth).mean() for case in self.dataset.test for truth in case.scanpaths]
        )

    def _score(self, protocol_name: str, outputs: Sequence[_Output]) -> ScoreTable:
        protocol, cases, tables = find_protocol(protocol_name), self.dataset.test, []
        for draw in range(len(outputs[0].draws or [None])):
            comparisons = [
                Comparison(
                    case.recording, case.scanpaths, output.draws[draw] if output.draws else None, self.config.paired
                )
                for case, output in zip(cases, outputs, strict=True)
            ]
            tables.append(score_comparisons(comparisons, protocol, default_metrics(protocol)).per_truth)
        lengths = np.array([len(truth) for case in cases for truth in case.scanpaths], float)
        log_probs = np.concatenate(
            [
                output.mean_log_probs or [np.nan] * len(case.scanpaths)
                for case, output in zip(cases, outputs, strict=True)
            ]
        )
        return ScoreTable.mean(tables).with_metric(
            INFORMATION_GAIN, (log_probs - self._prior_log_probs) / np.log(2), lengths
        )

    def run(self, model_rows: Mapping[str, ModelRow]) -> tuple[Tables, list[Scanpath]]:
        """Every row's scores under every protocol, and the first draw of the row "model"."""
        cases = self.dataset.test
        outputs = {name: self._run_model(name, row) for name, row in model_rows.items()}
        for name, row in reference_rows(self._train, self._prior).items():
            outputs[name] = [self._run_reference(row, case) for case in cases]
        outputs["human"] = [_Output(None, None)] * len(cases)
        jobs = list(itertools.product(self.config.protocols, outputs))
        scored = [
            self._score(protocol, outputs[row]).to_json()
            for protocol, row in hosts.progress(hosts.share(jobs), "Scoring", unit="row")
        ]
        tables: Tables = {}
        for (protocol, row), table in zip(jobs, hosts.gather(scored), strict=True):
            label = find_protocol(protocol).label([case.geometry for case in cases])
            if row in model_rows and not model_rows[row].predictor.config.predicts_durations:
                table["values"] |= {
                    name: [None] * len(table["names"]) for name in _NEED_DURATIONS if name in table["values"]
                }
            tables.setdefault(label, {})[row] = ScoreTable.from_json(table)
        return tables, [scanpath for output in outputs["model"] for scanpath in (output.draws or [[]])[0]]


def summarise(tables: Tables) -> Results:
    """Adds the model's paired difference from each other row, and its scores reader by reader."""
    results: Results = {}
    for protocol, rows in tables.items():
        model = rows["model"]
        results[protocol] = {name: table.estimates() for name, table in rows.items()}
        results[protocol] |= {
            DIFFERENCE + name: model.minus(table).estimates() for name, table in rows.items() if name != "model"
        }
        unpooled = dataclasses.replace(
            model,
            values={
                metric: values
                for metric, values in model.values.items()
                if metric == INFORMATION_GAIN or metric not in model.weights
            },
        )
        for reader in sorted(set(model.subjects), key=lambda subject: (len(subject), subject)):
            results[protocol][BY_READER + reader] = unpooled.estimates(np.array(model.subjects) == reader)
    return results
