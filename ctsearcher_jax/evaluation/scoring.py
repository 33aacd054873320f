"""Every metric for a set of volumes, each with true and predicted scanpaths."""

import dataclasses
import functools
import itertools
from collections.abc import Callable, Sequence

import numpy as np
from jaxtyping import Float, Int

from ctsearcher_jax.errors import InputError, located
from ctsearcher_jax.evaluation.statistics import ScoreTable
from ctsearcher_jax.metrics import PAIR_METRICS, Protocol, sequence
from ctsearcher_jax.metrics.pairs import MULTIMATCH_METRICS, score_framed
from ctsearcher_jax.metrics.protocols import Framed
from ctsearcher_jax.metrics.saliency import SALIENCY_METRICS, score_maps
from ctsearcher_jax.scanpath import Scanpath
from ctsearcher_jax.volume import Volume

ALL_METRICS = (*PAIR_METRICS, "multimatch", "ss", "semss", *SALIENCY_METRICS)


def default_metrics(protocol: Protocol, has_labels: bool = False) -> tuple[str, ...]:
    wanted = {"ss": protocol.sequence_by_default, "semss": has_labels}
    return tuple(metric for metric in ALL_METRICS if wanted.get(metric, True))


@dataclasses.dataclass(frozen=True, eq=False)
class Comparison:
    """One volume's scanpaths. Without `predictions`, each reader is predicted by the others.

    Each truth meets every prediction, or, if `paired`, an equal share of them in order.
    """

    recording: str
    truths: Sequence[Scanpath]
    predictions: Sequence[Scanpath] | None
    paired: bool = False

    @property
    def scanpaths(self) -> list[Scanpath]:
        return [*self.truths, *(self.truths if self.predictions is None else self.predictions)]

    def partners(self) -> list[list[int]]:
        """For each truth, its predictions' indices into `scanpaths`."""
        count = len(self.truths)
        if self.predictions is None:
            return [
                [count + j for j, other in enumerate(self.truths) if other.subject != truth.subject]
                for truth in self.truths
            ]
        indices = count + np.arange(len(self.predictions))
        return indices.reshape(count, -1).tolist() if self.paired else [indices.tolist()] * count

    def pools(self) -> tuple[list[int], list[int]]:
        """All truths and all predictions. Among readers, the first half predicts the rest."""
        count = len(self.truths)
        if self.predictions is None:
            return list(range(count // 2, count)), list(range(count // 2))
        return list(range(count)), list(range(count, count + len(self.predictions)))


@dataclasses.dataclass(frozen=True)
class Scores:
    per_truth: ScoreTable  # Means over a truth's predictions, leaving out those that are NaN.
    pairs: list[tuple[Scanpath, Scanpath]]
    per_pair: dict[str, Float[np.ndarray, "pairs"]]


@functools.lru_cache(maxsize=4096)
def _clusters(truths: tuple[Scanpath, ...], protocol: Protocol) -> Float[np.ndarray, "clusters 3"]:
    """Cached, because every row of a table shares them."""
    with located(truths[0].name):
        return sequence.fixation_clusters(Framed.of(truths, protocol).in_lengths())


def _sequence_scores(
    comparisons: Sequence[Comparison],
    paths: Framed,
    pairs: Int[np.ndarray, "pairs 2"],
    metric: str,
    labels: Callable[[str], Volume] | None,
) -> Float[np.ndarray, "pairs"]:
    is_prediction = np.concatenate([np.arange(len(each.scanpaths)) >= len(each.truths) for each in comparisons])
    paths, symbols = sequence.padded_for_sequences(paths, is_prediction), []
    fixations = paths.in_lengths()
    for comparison in comparisons:
        indices, truth = range(len(symbols), len(symbols) + len(comparison.scanpaths)), comparison.truths[0]
        if metric == "ss":
            centres = _clusters(tuple(comparison.truths), paths.protocol)
            symbols += [sequence.nearest_clusters(fixations[index], centres) for index in indices]
        elif labels is None:
            raise InputError("semss needs a label map for each volume: pass --labels FOLDER")
        else:
            label_map = labels(truth.name)
            symbols += [sequence.labels_at(paths, index, truth.grid, label_map) for index in indices]
    return sequence.sequence_score(paths, fixations.holding(np.concatenate(symbols)), pairs)


def score_comparisons(
    comparisons: Sequence[Comparison],
    protocol: Protocol,
    metrics: Sequence[str],
    labels: Callable[[str], Volume] | None = None,
) -> Scores:
    if unknown := [metric for metric in metrics if metric not in ALL_METRICS]:
        raise InputError(f"there is no metric {unknown[0]!r}. Choose from {', '.join(ALL_METRICS)}.")
    scanpaths = [scanpath for comparison in comparisons for scanpath in comparison.scanpaths]
    starts = list(itertools.accumulate((len(comparison.scanpaths) for comparison in comparisons), initial=0))
    counts = np.array([len(comparison.truths) for comparison in comparisons])
    volume_of = np.repeat(np.arange(len(comparisons)), counts)
    truths = [start + index for start, count in zip(starts, counts, strict=False) for index in range(count)]
    partners = [
        [start + index for index in indices]
        for start, each in zip(starts, comparisons, strict=False)
        for indices in each.partners()
    ]
    row_of = np.repeat(np.arange(len(truths)), [len(indices) for indices in partners])
    pairs = np.column_stack([np.array(truths)[row_of], np.fromiter(itertools.chain(*partners), int)])
    paths = Framed.of(scanpaths, protocol)

    needed = {*metrics, *(MULTIMATCH_METRICS if "multimatch" in metrics else ())}
    per_pair = score_framed(paths, pairs, [metric for metric in PAIR_METRICS if metric in needed])
    if "multimatch" in metrics:
        per_pair["multimatch"] = np.mean([per_pair[part] for part in MULTIMATCH_METRICS], axis=0)
    per_pair |= {
        metric: _sequence_scores(comparisons, paths, pairs, metric, labels)
        for metric in ("ss", "semss")
        if metric in metrics
    }
    per_pair = {metric: per_pair[metric] for metric in metrics if metric in per_pair}
    with np.errstate(invalid="ignore"):
        values = {
            metric: np.bincount(row_of, np.nan_to_num(scores), len(truths))
            / np.bincount(row_of, ~np.isnan(scores), len(truths))
            for metric, scores in per_pair.items()
        }

    weights: dict[str, np.ndarray] = {}
    if needed & set(SALIENCY_METRICS):
        if protocol.pool_readers:  # One value per volume, shared among its readers.
            pools = [
                [[start + index for index in pool] for pool in each.pools()]
                for start, each in zip(starts, comparisons, strict=False)
            ]
            maps = score_maps(paths, [pool[0] for pool in pools], [pool[1] for pool in pools], range(len(pools)))[
                volume_of
            ]
            weights = dict.fromkeys(SALIENCY_METRICS, 1 / counts[volume_of])
        else:
            maps = score_maps(paths, [[truth] for truth in truths], partners, volume_of.tolist())
        values |= dict(zip(SALIENCY_METRICS, maps.T, strict=True))

    table = ScoreTable(
        [scanpaths[truth].name for truth in truths],
        [scanpaths[truth].subject for truth in truths],
        [comparisons[volume].recording for volume in volume_of.tolist()],
        {metric: values[metric] for metric in metrics},
        weights,
    )
    return Scores(table, [(scanpaths[truth], scanpaths[prediction]) for truth, prediction in pairs], per_pair)
