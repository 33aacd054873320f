"""How close sentences are to their references, from 0 up, times 100 as GazeXplain reports them.

BLEU-4, ROUGE-L and METEOR are COCO-caption's, from pycocoevalcap. It has no CIDEr-R.
"""

import collections
import functools
import importlib.util
import math
import re
import shutil
import threading
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from jaxtyping import Bool, Float

Words = tuple[str, ...]
_TOKEN = re.compile(r"\w+(?=n't\b)|n't\b|'(?:s|re|ve|ll|d|m)\b|\d+(?:[.,:]\d+)+|\w+(?:[-/]\w+)*|[%$&]")
MAX_MEAN_WORDS = 200  # Of references. Beyond it, as for a CT's whole scanpath, those three would take hours.
_ORDERS = range(1, 5)


def words_of(text: str) -> Words:
    """Lower-case Penn Treebank tokens, without punctuation."""
    return tuple(_TOKEN.findall(text.lower().replace("\N{RIGHT SINGLE QUOTATION MARK}", "'")))


def _grams(words: Words, order: int) -> collections.Counter[Words]:
    return collections.Counter(zip(*(words[start:] for start in range(order)), strict=False))


class CiderR:
    """Santos et al. 2021. `corpus` has each evaluated item's references, and makes common n-grams count for less."""

    def __init__(self, corpus: Iterable[tuple[Words, ...]]) -> None:
        items, self._frequency = collections.Counter(corpus), collections.Counter[Words]()
        for references, count in items.items():
            self._frequency.update({gram: count for each in references for n in _ORDERS for gram in _grams(each, n)})
        self._log_items, self._vectors = math.log(max(items.total(), 1)), functools.cache(self._weighted)

    def _weighted(self, words: Words) -> list[tuple[dict[Words, float], float]]:
        vectors = [
            {
                gram: count * (self._log_items - math.log(self._frequency[gram] or 1))
                for gram, count in _grams(words, n).items()
            }
            for n in _ORDERS
        ]
        return [(vector, math.hypot(*vector.values())) for vector in vectors]

    def _against(self, candidate: Words, reference: Words) -> float:
        if not (candidate and reference):
            return 0.0
        cosines = [
            sum(min(ours[gram], theirs[gram]) * theirs[gram] for gram in sorted(ours.keys() & theirs.keys()))
            / (norm * other)
            for (ours, norm), (theirs, other) in zip(self._vectors(candidate), self._vectors(reference), strict=True)
            if norm and other
        ]
        counts, wanted = collections.Counter(candidate), collections.Counter(reference)
        log_repetition = -sum(math.log1p(abs(count - (wanted[word] or 1))) for word, count in counts.items()) / len(
            counts
        )
        log_length = -((len(candidate) / len(reference) - 1) ** 2)
        return sum(cosines) / len(_ORDERS) * math.exp(0.8 * log_repetition + 0.2 * log_length)

    def __call__(self, candidate: Words, references: Sequence[Words]) -> float:
        """NaN if every item has all of the references' n-grams, as when there is only one item: nothing could score."""
        if not any(norm for each in references for _, norm in self._vectors(each)):
            return math.nan
        return 10 * sum(self._against(candidate, each) for each in references) / len(references)


def unavailable() -> list[str]:
    """Which metrics this machine lacks, and how to get them."""
    if importlib.util.find_spec("pycocoevalcap") is None:
        return ['bleu_4, rouge_l and meteor are left out. In the ctsearcher-jax folder, run: pip install ".[language]"']
    return [] if shutil.which("java") else ["meteor is left out: it needs Java, such as Debian's default-jre-headless."]


@functools.cache
def _meteor() -> Any:
    """One Java process, which takes seconds to read its paraphrases."""
    meteor = importlib.import_module("pycocoevalcap.meteor.meteor").Meteor()
    meteor.lock = threading.RLock()  # After Ctrl-C, it would wait at exit for the lock that it still holds.
    return meteor


def _coco_caption(pairs: Sequence[tuple[Words, tuple[Words, ...]]]) -> dict[str, list[float]]:
    if importlib.util.find_spec("pycocoevalcap") is None or not pairs:
        return {}
    bleu, rouge = (importlib.import_module(f"pycocoevalcap.{name}.{name}") for name in ("bleu", "rouge"))
    candidates = {index: [" ".join(words)] for index, (words, _) in enumerate(pairs)}
    references = {index: list(map(" ".join, each)) for index, (_, each) in enumerate(pairs)}
    scores = {
        "bleu_4": bleu.Bleu(4).compute_score(references, candidates, verbose=0)[1][3],
        "rouge_l": rouge.Rouge().compute_score(references, candidates)[1],
    }
    return scores | ({"meteor": _meteor().compute_score(references, candidates)[1]} if shutil.which("java") else {})


def score_sentences(
    candidates: Sequence[str], references: Sequence[Sequence[str]], corpus: Sequence[Sequence[str]] | None = None
) -> dict[str, Float[np.ndarray, "candidates"]]:
    """Each candidate against its own references, and NaN if it has none. `corpus` defaults to `references`."""
    split = functools.cache(words_of)

    def tokenised(texts: Sequence[str]) -> tuple[Words, ...]:
        return tuple(filter(None, map(split, texts)))

    pairs = [(split(each), tokenised(texts)) for each, texts in zip(candidates, references, strict=True)]
    distinct = {pair: index for index, pair in enumerate(dict.fromkeys(pair for pair in pairs if pair[1]))}
    cider = CiderR(filter(None, map(tokenised, references if corpus is None else corpus)))
    are_short = sum(len(each[0]) for _, each in distinct) <= MAX_MEAN_WORDS * len(distinct)
    scores = (_coco_caption(list(distinct)) if are_short else {}) | {"cider_r": [cider(*pair) for pair in distinct]}
    rows = np.array([distinct.get(pair, -1) for pair in pairs], int)
    return {metric: 100 * np.append(values, np.nan)[rows] for metric, values in scores.items()}


def auc_shares(scores: Float[np.ndarray, "n"], is_positive: Bool[np.ndarray, "n"]) -> Float[np.ndarray, "n"]:
    """For each positive, the share of negatives that score lower, and NaN for the rest. Their mean is the AUC."""
    negatives = np.sort(scores[~is_positive])
    below = sum(np.searchsorted(negatives, scores, side) for side in ("left", "right")) / 2
    return np.where(is_positive & (len(negatives) > 0), below / max(len(negatives), 1), np.nan)
