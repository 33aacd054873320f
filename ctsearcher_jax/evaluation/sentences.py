"""Scores the sentences of scanpaths against true ones, fixation by fixation or scanpath by scanpath."""

import collections
import dataclasses
import functools
import itertools
from collections.abc import Callable, Mapping, Sequence

import numpy as np
from jaxtyping import Float

from ctsearcher_jax.config import DEGREE_SHARE
from ctsearcher_jax.data.structures import OPENING
from ctsearcher_jax.evaluation.statistics import ScoreTable
from ctsearcher_jax.metrics.language import auc_shares, score_sentences, words_of
from ctsearcher_jax.scanpath import Scanpath, by_name
from ctsearcher_jax.task import Task

Embed = Callable[[Sequence[str]], Float[np.ndarray, "texts width"]]


def is_whole(scanpath: Scanpath) -> bool:
    return bool(scanpath.sentences) and all(scanpath.sentences)


def joined(scanpath: Scanpath) -> str:
    return " ".join(scanpath.sentences)


@dataclasses.dataclass(frozen=True, eq=False)
class SentenceScorer:
    """Each method takes one scanpath for each of `truths`, and gives None if no truth can be scored its way."""

    truths: Sequence[Scanpath]
    recording_of: Callable[[str], str]
    tasks: Mapping[str, Task] = dataclasses.field(default_factory=dict)
    embed: Embed | None = None  # For faithfulness.

    def _table(self, owners: Sequence[Scanpath], scores: dict[str, np.ndarray], texts: Sequence[str]) -> ScoreTable:
        """The vocabulary is one number for the whole table, and stands in its first row."""
        words = list(map(functools.cache(words_of), texts))
        labels = [each.name for each in owners], [each.subject for each in owners]
        table = ScoreTable(*labels, list(map(self.recording_of, labels[0])), scores)
        vocabulary = np.full(len(owners), np.nan)
        vocabulary[0] = len(set().union(*words))
        table = table.with_metric("length_words", np.array(list(map(len, words)), float))
        return table.with_metric("vocabulary", vocabulary, np.ones(len(owners)))

    def _faithfulness(self, scanpaths: Sequence[Scanpath]) -> list[Float[np.ndarray, "_"]] | None:
        """Is a sentence nearer to the target's name when its fixation is within a degree of the target?"""
        tasks = [self.tasks.get(each.name, Task()) for each in scanpaths]
        if self.embed is None or not all(task.target_box_px for task in tasks):
            return None
        pairs = [
            (text, task.target)
            for each, task in zip(scanpaths, tasks, strict=True)
            for text in each.sentences_or_blanks
        ]
        texts, rows = np.unique(pairs, return_inverse=True)
        vectors = self.embed(texts.tolist())
        vectors = vectors / np.linalg.norm(vectors, axis=1, keepdims=True)
        similarities = np.array([vectors[first] @ vectors[second] for first, second in rows.reshape(-1, 2)])

        def is_on_target(scanpath: Scanpath, task: Task) -> np.ndarray:
            positions, box = scanpath.positions_vox[:, :2], task.target_box_px
            distances = np.linalg.norm(positions - np.clip(positions, box[:2], box[2:]), axis=1)
            return distances <= DEGREE_SHARE * scanpath.grid.shape[0]

        shares = auc_shares(similarities, np.concatenate(list(map(is_on_target, scanpaths, tasks))))
        return np.split(shares, np.cumsum(list(map(len, scanpaths)))[:-1])

    def by_fixation(self, scanpaths: Sequence[Scanpath]) -> ScoreTable | None:
        """For the true fixations. Those without a true sentence are left out."""
        rows = [
            (truth, reference, text)
            for truth, other in zip(self.truths, scanpaths, strict=True)
            for reference, text in zip(truth.sentences_or_blanks, other.sentences_or_blanks, strict=True)
            if reference
        ]
        if not rows:
            return None
        owners, references, texts = zip(*rows, strict=True)
        table = self._table(owners, score_sentences(texts, [[each] for each in references]), texts)
        if all(each.startswith(OPENING) for each in references):
            counts = collections.Counter(references)
            balance = np.array([len(rows) / len(counts) / counts[each] for each in references])
            named = np.array([words_of(text) == words_of(reference) for _, reference, text in rows], float)
            table = table.with_metric("structure_balanced_accuracy", named, balance)
        return table

    def by_scanpath(
        self, scanpaths: Sequence[Scanpath] | None, corpus: Sequence[Scanpath] | None = None
    ) -> ScoreTable | None:
        """GazeXplain's protocol: a scanpath's sentences are one text. Truths that lack any sentence are left out.

        Without `scanpaths`, each truth is scored against the other readers of its volume.
        """
        truths = list(filter(is_whole, self.truths))
        if not truths:
            return None
        if scanpaths is None:
            chosen, named = truths, by_name(truths)
            references = [[joined(other) for other in named[each.name] if other is not each] for each in truths]
        else:
            chosen = list(itertools.compress(scanpaths, map(is_whole, self.truths)))
            references = [[joined(each)] for each in truths]
        pooled = None if corpus is None or scanpaths is None else [[joined(each)] for each in corpus if is_whole(each)]
        texts = list(map(joined, chosen))
        table = self._table(truths, score_sentences(texts, references, pooled), texts)
        unique = [100 * len(set(each.sentences_or_blanks)) / max(len(each), 1) for each in chosen]
        table = table.with_metric("unique_percent", np.array(unique))
        if (shares := self._faithfulness(chosen)) is not None:
            counts = np.array([np.isfinite(each).sum() for each in shares], float)
            means = np.array(list(map(np.nansum, shares))) / np.where(counts > 0, counts, np.nan)
            table = table.with_metric("faithfulness_auc", means, counts)
        return table
