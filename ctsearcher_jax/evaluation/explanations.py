"""Scores a model's sentences on a dataset's test split, beside rows that show what a score is worth."""

import collections
import dataclasses
import functools
import logging
from collections.abc import Sequence

import numpy as np

from ctsearcher_jax import hosts
from ctsearcher_jax.config import EvaluationConfig
from ctsearcher_jax.data import Case, Dataset
from ctsearcher_jax.evaluation.experiment import ModelRow, Tables
from ctsearcher_jax.evaluation.sentences import SentenceScorer
from ctsearcher_jax.metrics.language import unavailable
from ctsearcher_jax.models.language.text_encoder import embed_sentences
from ctsearcher_jax.scanpath import Scanpath, by_name, dealt

RECORDED, PREDICTED = "sentences/recorded-gaze", "sentences/predicted-gaze"


def _from_other_fixations(scanpaths: Sequence[Scanpath], same_volume: bool, rng: np.random.Generator) -> list[Scanpath]:
    """Each fixation gets the sentence of another, of its own volume or of any other, if there is one."""
    said = [sentence for each in scanpaths for sentence in each.sentences]
    sizes = np.array([sum(map(len, group)) for group in by_name(scanpaths).values()])
    starts, sizes = np.repeat(sizes.cumsum() - sizes, sizes), np.repeat(sizes, sizes)
    if same_volume:
        others = starts + (np.arange(len(said)) - starts + rng.integers(1, np.maximum(sizes, 2))) % sizes
    else:
        others = (starts + sizes + rng.integers(np.maximum(len(said) - sizes, 1))) % len(said)
    return dealt((said[index] for index in others), scanpaths)


@dataclasses.dataclass(frozen=True, eq=False)
class Explanations:
    """The model's sentences for the test split."""

    dataset: Dataset
    config: EvaluationConfig
    recorded: list[Scanpath]  # The true scanpaths.
    predictions: list[Scanpath]  # All that were drawn. Those that are paired with a truth have sentences.
    paired: list[Scanpath]  # One of them for each truth.

    @classmethod
    def of(
        cls, row: ModelRow, dataset: Dataset, config: EvaluationConfig, predictions: Sequence[Scanpath]
    ) -> "Explanations":
        drawn = by_name(predictions)

        def partners(case: Case) -> list[int]:
            numbers = range(len(case.scanpaths))
            return [number * config.samples if config.paired else number % config.samples for number in numbers]

        def explain(case: Case) -> list[list[str]]:
            readers = [truth.subject for truth in case.scanpaths]
            readers += readers if config.paired else [None] * len(readers)
            scanpaths = [*case.scanpaths, *(drawn[case.name][number] for number in partners(case))]
            context = row.predictor.encode(row.inputs(case), case.geometry)
            return [
                list(each.sentences) for each in row.predictor.explain(context, case.read_volume, scanpaths, readers)
            ]

        done = hosts.gather(
            [explain(case) for case in hosts.progress(hosts.share(dataset.test), "Explaining", unit="volume")]
        )
        recorded, paired = [], []
        for case, said in zip(dataset.test, done, strict=True):
            recorded += map(Scanpath.saying, case.scanpaths, said)
            for number, sentences in zip(partners(case), said[len(case.scanpaths) :], strict=True):
                drawn[case.name][number] = drawn[case.name][number].saying(sentences)
                paired.append(drawn[case.name][number])
        return cls(dataset, config, recorded, [each for group in drawn.values() for each in group], paired)

    def scores(self, corpus: Sequence[Scanpath], seed: int) -> Tables:
        """`corpus` holds the true scanpaths of all datasets that are tested together."""
        cases, rng = {case.name: case for case in self.dataset.test}, np.random.default_rng(seed)
        truths = [truth for case in cases.values() for truth in case.scanpaths]
        tasks = {name: case.task for name, case in cases.items()}
        embed = functools.partial(embed_sentences, self.config.sentence_model) if self.config.sentence_model else None
        scorer = SentenceScorer(truths, lambda name: cases[name].recording, tasks, embed)
        counts = collections.Counter(filter(None, self.dataset.training_sentences()))
        commonest = max(sorted(counts), key=counts.__getitem__, default="")

        def always_commonest(scanpaths: Sequence[Scanpath]) -> list[Scanpath]:
            return [each.saying([commonest] * len(each)) for each in scanpaths]

        recorded = {
            "model": self.recorded,
            "other_fixation": _from_other_fixations(self.recorded, True, rng),
            "shuffled_volume": _from_other_fixations(self.recorded, False, rng),
            "commonest_sentence": always_commonest(truths),
        }
        predicted = {"model": self.paired, "commonest_sentence": always_commonest(self.paired), "human": None}
        tables = {
            RECORDED: {row: scorer.by_fixation(each) for row, each in recorded.items()},
            PREDICTED: {row: scorer.by_scanpath(each, corpus) for row, each in predicted.items()},
        }
        for note in unavailable():
            logging.getLogger(__name__).info(note)
        return {
            name: {row: table for row, table in rows.items() if table} for name, rows in tables.items() if rows["model"]
        }
