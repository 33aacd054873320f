"""Tests the model that a folder holds, and leaves its predictions and scores beside it."""

import dataclasses
from collections.abc import Sequence

from etils.epath import Path

from ctsearcher_jax import files, hosts
from ctsearcher_jax.card import is_saved
from ctsearcher_jax.config import Config
from ctsearcher_jax.data import Dataset
from ctsearcher_jax.data.inputs import input_loaders
from ctsearcher_jax.evaluation.experiment import Evaluation, ModelRow, Tables, shuffled
from ctsearcher_jax.evaluation.explanations import Explanations
from ctsearcher_jax.io.records import Record
from ctsearcher_jax.io.tables import write_table
from ctsearcher_jax.scanpath import Scanpath
from ctsearcher_jax.training.explainer import LABELLED_BY
from ctsearcher_jax.training.run import Run, load_run

LIKELIHOOD = "model_likelihood"  # The row, and the folder, of the model before any reinforcement.
SCORES = "scores.json"


def write_predictions(path: Path, scanpaths: Sequence[Scanpath], simulated: bool) -> None:
    marks = (LABELLED_BY * bool(each.sentences) for each in scanpaths)
    write_table(
        path, [Record(each, simulated=simulated, labelled_by=mark) for each, mark in zip(scanpaths, marks, strict=True)]
    )


def _rows(runs: dict[str, Run], dataset: Dataset, cache: Path) -> dict[str, ModelRow]:
    def row(run: Run) -> ModelRow:
        loaders = input_loaders(run.model.input_names, run.encoder, dataset.test + dataset.train[:1], cache, run.texts)
        return ModelRow(
            run.predictor, lambda case: {name: load(case) for name, load in loaders.items()}, run.card.temperature
        )

    rows = {name: row(run) for name, run in runs.items()}
    if LIKELIHOOD not in rows and rows["model"].temperature != 1:
        rows[LIKELIHOOD] = dataclasses.replace(rows["model"], temperature=1.0)
    return rows | {"shuffled_volume": shuffled(rows["model"], dataset)}


def evaluate_folder(folder: Path, datasets: Sequence[Dataset], config: Config, cache: Path) -> None:
    """For each dataset but the first, protocols and files start with its name. The scores come last."""
    runs = {"model": load_run(folder)} | (
        {LIKELIHOOD: load_run(folder / LIKELIHOOD)} if is_saved(folder / LIKELIHOOD) else {}
    )
    corpus = [scanpath for dataset in datasets for case in dataset.test for scanpath in case.scanpaths]
    scores: Tables = {}
    for dataset in datasets:
        prefix, rows = (
            "" if dataset is datasets[0] else f"{dataset.name.replace('/', '_')}.",
            _rows(runs, dataset, cache),
        )
        tables, predictions = Evaluation(dataset, config.evaluation, config.seed).run(rows)
        if config.model.language.enabled:
            explanations = Explanations.of(rows["model"], dataset, config.evaluation, predictions)
            predictions = explanations.predictions
            if hosts.is_lead():
                tables |= explanations.scores(corpus, config.seed)
                write_predictions(folder / f"{prefix}explanations.csv", explanations.recorded, dataset.simulated)
        if hosts.is_lead():
            write_predictions(folder / f"{prefix}predictions.csv", predictions, dataset.simulated)
        scores |= {prefix + protocol: each for protocol, each in tables.items()}
    if hosts.is_lead():
        stored = {
            protocol: {name: table.to_json() for name, table in each.items()} for protocol, each in scores.items()
        }
        files.write_json(folder / SCORES, stored)
