"""Where gaze falls, whatever its order: CC, NSS, KL, AUC and shuffled AUC (Bylinskii et al. 2019)."""

import math
from collections.abc import Sequence

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int

from ctsearcher_jax.metrics.native import call_on_cpu, for_each_bucket
from ctsearcher_jax.metrics.protocols import Framed, Protocol
from ctsearcher_jax.metrics.ragged import Ragged
from ctsearcher_jax.resample import gaussian_matrix, per_axis_product

SALIENCY_METRICS = ("cc", "nss", "kl", "auc", "sauc")
_BUCKETS = tuple((8**power, 4) for power in range(3, 9))
_EPSILON = 2.2204e-16


def _areas_under_roc(
    values: Float[Array, "cells"], fixated: Int[Array, "size"], count: Int[Array, ""], levels: int | None
) -> Float[Array, "cells"]:
    """For each cell as the negative, the share of fixations that outrank it. Ties count half."""
    # In float32, values that differ only by rounding are ties.
    values = values.astype(jnp.float32) if levels is None else jnp.minimum(jnp.floor(values * levels), levels - 1)
    positives = jnp.sort(jnp.where(jnp.arange(len(fixated)) < count, values[fixated], jnp.inf))
    below = jnp.searchsorted(positives, values, "left") + jnp.searchsorted(positives, values, "right")
    return 1 - below.astype(float) / (2 * count)


def saliency_scores(
    predicted: Float[Array, "x y z"],
    fixated: Int[Array, "size"],
    count: Int[Array, ""],
    negatives: Float[Array, "cells"],
    protocol: Protocol,
) -> Float[Array, "5"]:
    """SALIENCY_METRICS of a map of predicted fixation counts, against the cells of the true fixations.

    Higher is better for all but KL. All are NaN if either side has no fixation.
    """
    blur = [gaussian_matrix(size, protocol.blur_share * predicted.shape[0]) for size in predicted.shape]
    is_fixation = jnp.arange(len(fixated)) < count
    truth = jnp.zeros(predicted.size).at[fixated].add(is_fixation)
    if protocol.blur_truth:
        truth = per_axis_product(truth.reshape(predicted.shape), blur).ravel()
    saliency = per_axis_product(predicted, blur).ravel()
    saliency, truth = saliency / saliency.sum(), truth / truth.sum()
    standardised = (saliency - saliency.mean()) / saliency.std()
    cc = (standardised * (truth - truth.mean())).mean() / truth.std()
    nss = jnp.where(is_fixation, standardised[fixated], 0).sum() / count
    kl = (truth * jnp.log(_EPSILON + truth / (saliency + _EPSILON))).sum()
    areas = _areas_under_roc(saliency / saliency.max(), fixated, count, protocol.auc_levels)
    auc = areas.mean()
    if protocol.auc_levels is not None:  # Thresholds make the scale matter, and the published sAUC uses another.
        areas = _areas_under_roc((saliency - saliency.min()) / jnp.ptp(saliency), fixated, count, protocol.auc_levels)
    scores = jnp.stack([cc, nss, kl, auc, (areas * negatives).sum() / negatives.sum()])
    return jnp.where((count > 0) & (predicted.sum() > 0), scores, jnp.nan)


def score_maps(
    paths: Framed, truths: Sequence[Sequence[int]], predictions: Sequence[Sequence[int]], volumes: Sequence[int]
) -> Float[np.ndarray, "maps 5"]:
    """Scores pools of paths against pools of paths. sAUC's negatives are the truths on the other `volumes`."""
    protocol = paths.protocol
    flat = all(geometry.shape[2] == 1 for geometry in paths.geometries)
    grid = (*protocol.saliency_grid[:2], 1) if flat else protocol.saliency_grid
    num_cells = math.prod(grid)

    def pooled(pools: Sequence[Sequence[int]], shift: int) -> Ragged:
        cells = paths.fixations.holding(
            np.asarray(np.ravel_multi_index(tuple(paths.cells(grid, shift).T), grid), np.int32)
        )
        return Ragged.of([np.concatenate([cells.values[:0], *(cells[index] for index in pool)]) for pool in pools])

    # The published 2D code takes the truth's pixels as 1-based, and the prediction's as 0-based.
    true_cells, predicted_cells = pooled(truths, -protocol.index_base), pooled(predictions, 0)
    everywhere = np.bincount(true_cells.values, minlength=num_cells)
    volume_of_cell = true_cells.spread(np.asarray(volumes))
    scores = np.zeros((len(truths), len(SALIENCY_METRICS)))

    def work(indices: np.ndarray, batch: int, size: int) -> None:
        predicted, negatives = np.zeros((2, batch, num_cells))
        for row, index in enumerate(indices):
            predicted[row] = np.bincount(predicted_cells[index], minlength=num_cells)
            here = np.bincount(true_cells.values[volume_of_cell == volumes[index]], minlength=num_cells)
            negatives[row] = (everywhere > 0) & (here == 0) if protocol.distinct_negatives else everywhere - here
        inputs = predicted.reshape(batch, *grid), *true_cells.padded(indices, batch, size), negatives
        scores[indices] = call_on_cpu(saliency_scores, (protocol,), *inputs)[: len(indices)]

    for_each_bucket(true_cells.lengths, _BUCKETS, work)
    return scores
