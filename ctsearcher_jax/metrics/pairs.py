"""Scores pairs of scanpaths under a protocol."""

import functools
from collections.abc import Sequence
from typing import Any

import numpy as np
from jaxtyping import Float, Int

from ctsearcher_jax.errors import InputError, located
from ctsearcher_jax.metrics import alignment
from ctsearcher_jax.metrics.multimatch import MIN_FIXATIONS, PARTS, multimatch
from ctsearcher_jax.metrics.protocols import Framed, Protocol, find_protocol
from ctsearcher_jax.scanpath import Scanpath
from ctsearcher_jax.volume import Geometry

MULTIMATCH_METRICS = tuple(f"multimatch_{part}" for part in PARTS)
PAIR_METRICS = ("scanmatch", "scanmatch_duration", "sed", *MULTIMATCH_METRICS)


def _per_pair(value: Any, argument: str, num_pairs: int) -> list[tuple[float, ...] | None]:
    if value is None:
        return [None] * num_pairs
    try:
        return [
            tuple(row) for row in np.broadcast_to(np.asarray(value, float), (num_pairs, np.shape(value)[-1])).tolist()
        ]
    except (IndexError, TypeError, ValueError):
        raise InputError(f"`{argument}` must be three numbers, or three for each of the {num_pairs} pairs") from None


def _placed(truths: Sequence[Any], predictions: Sequence[Any], shape: Any, spacing_mm: Any) -> list[Scanpath]:
    """Each pair's truth and prediction in turn, as Scanpaths on one geometry."""
    if shape is None and spacing_mm is not None:
        raise InputError("`spacing_mm` goes with `shape`. A Scanpath with a geometry needs neither.")
    given = zip(_per_pair(shape, "shape", len(truths)), _per_pair(spacing_mm, "spacing_mm", len(truths)), strict=True)
    geometry_of = functools.cache(Geometry.from_spacing)
    scanpaths = []
    for index, (truth, prediction, (sizes, steps)) in enumerate(zip(truths, predictions, given, strict=True)):
        carried = [each.geometry for each in (truth, prediction) if isinstance(each, Scanpath) and each.geometry]
        if not carried and sizes is None:
            raise InputError(f"pair {index} has no geometry. Pass `shape`, the volume's size in voxels.")
        geometry = carried[0] if carried else geometry_of(sizes, steps)
        if carried and not (
            geometry.matches(carried[-1])
            and sizes in (None, geometry.shape)
            and (steps is None or np.allclose(steps, geometry.spacing, rtol=1e-3))
        ):
            raise InputError(f"pair {index}: its scanpaths, `shape` and `spacing_mm` must all agree with {geometry}")
        for role, each in (("truth", truth), ("prediction", prediction)):
            if not (isinstance(each, Scanpath) and each.geometry):
                with located(f"{role} {index}"):
                    each = each.on(geometry) if isinstance(each, Scanpath) else Scanpath(each, geometry)
            scanpaths.append(each)
    return scanpaths


def score_pairs(
    truths: Sequence[Any] | np.ndarray,
    predictions: Sequence[Any] | np.ndarray,
    shape: Any = None,
    spacing_mm: Any = None,
    protocol: str | Protocol = "standard",
    metrics: Sequence[str] = PAIR_METRICS,
) -> dict[str, Float[np.ndarray, "pairs"]]:
    """Scores each prediction against the truth at the same index.

    Args:
      truths, predictions: Scanpaths, or arrays with rows of x, y, z and seconds.
      shape: The volume's size in voxels, one for all or one per pair. Arrays need it.
      spacing_mm: Likewise. Without it, `standard` measures MultiMatch's distances in voxels.
      protocol: "standard", "ct-searcher" or "gazexplain".
      metrics: Which of PAIR_METRICS to compute.

    Returns:
      One value per pair for each metric, NaN where a path is too short for it.
    """
    protocol = find_protocol(protocol)
    if unknown := [metric for metric in metrics if metric not in PAIR_METRICS]:
        raise InputError(f"there is no metric {unknown[0]!r} of a pair. Choose from {', '.join(PAIR_METRICS)}.")
    if len(truths) != len(predictions):
        raise InputError(
            f"there are {len(truths)} truths but {len(predictions)} predictions. Give one of each per pair."
        )
    if len(truths) == 0:
        return {metric: np.zeros(0) for metric in metrics}
    paths = Framed.of(_placed(list(truths), list(predictions), shape, spacing_mm), protocol)
    return score_framed(paths, np.arange(2 * len(truths)).reshape(-1, 2), metrics)


def score_framed(
    paths: Framed, pairs: Int[np.ndarray, "pairs 2"], metrics: Sequence[str]
) -> dict[str, Float[np.ndarray, "pairs"]]:
    """Each row of `pairs` indexes a truth and a prediction among `paths`."""
    protocol, scores = paths.protocol, {}
    if protocol.padding == "all":
        paths = paths.extended(np.full(len(paths.geometries), MIN_FIXATIONS))
    nearness = alignment.Nearness(protocol.scanmatch_threshold)
    if "scanmatch" in metrics:
        scores["scanmatch"] = alignment.similarity(paths.scanmatch_symbols(), pairs, nearness)
    if "scanmatch_duration" in metrics:
        repeats = np.round(paths.symbol_counts()).astype(np.int64)
        scores["scanmatch_duration"] = alignment.similarity(paths.scanmatch_symbols(), pairs, nearness, repeats)
    if "sed" in metrics:
        scores["sed"] = alignment.edit_distance(paths.sed_symbols(), pairs)
    if set(metrics) & set(MULTIMATCH_METRICS):
        diagonal_of = functools.cache(protocol.diagonal)
        diagonals = np.array([diagonal_of(geometry) for geometry in paths.geometries])[pairs[:, 0]]
        fixations = paths.in_lengths()
        if protocol.padding == "multimatch":  # A prediction's padding depends on its truth.
            lengths = np.maximum(fixations.lengths[pairs[:, 0]], MIN_FIXATIONS).repeat(2)
            fixations = fixations.take(pairs.ravel()).extended(lengths, protocol.filler)
            pairs = np.arange(pairs.size).reshape(-1, 2)
        parts = multimatch(fixations, pairs, diagonals, protocol.direction)
        scores |= dict(zip(MULTIMATCH_METRICS, parts.T, strict=True))
    return {metric: scores[metric] for metric in metrics}
