"""Sequence score (Yang et al. 2020): the longest common subsequence of the regions that two paths visit.

For SS the regions are clusters of the readers' fixations, and for its semantic form the labels of a map.
"""

import numpy as np
from jaxtyping import Float, Int

from ctsearcher_jax.errors import InputError
from ctsearcher_jax.metrics import alignment
from ctsearcher_jax.metrics.multimatch import MIN_FIXATIONS
from ctsearcher_jax.metrics.protocols import Framed
from ctsearcher_jax.metrics.ragged import Ragged
from ctsearcher_jax.volume import Geometry, Volume

MAX_CLUSTERED_FIXATIONS = 5000
_BANDWIDTH_FACTORS = (0.2, 0.5, 0.8, 1.0, 1.2, 1.5, 1.8)


def _distances(first: Float[np.ndarray, "n 3"], second: Float[np.ndarray, "m 3"]) -> Float[np.ndarray, "n m"]:
    return np.sqrt(sum((a[:, None] - b) ** 2 for a, b in zip(first.T, second.T, strict=True)))


def mean_shift(points: Float[np.ndarray, "n 3"], bandwidth: float) -> Float[np.ndarray, "clusters 3"]:
    """The centres that scikit-learn's MeanShift finds. It moves one seed at a time, and this all at once."""
    centres, sizes, moving = points.copy(), np.zeros(len(points)), np.arange(len(points))
    for _ in range(301):
        near = _distances(centres[moving], points) <= bandwidth
        sizes[moving] = near.sum(axis=1)
        means = np.einsum("sn,nd->sd", near, points) / sizes[moving, None]
        shifts = np.linalg.norm(means - centres[moving], axis=1)
        centres[moving], moving = means, moving[shifts > 1e-3 * bandwidth]
        if len(moving) == 0:
            break
    candidates, kept = centres[np.lexsort([*centres.T[::-1], sizes])[::-1]], []
    while len(candidates):
        kept.append(candidates[0])
        candidates = candidates[_distances(candidates[:1], candidates)[0] > bandwidth]
    return np.array(kept)


def fixation_clusters(truths: Ragged) -> Float[np.ndarray, "clusters 3"]:
    """Of seven bandwidths, the first with the most saccades between clusters, net of those within, per cluster."""
    points = truths.values[:, :3]
    if len(points) > MAX_CLUSTERED_FIXATIONS:
        raise InputError(
            f"ss clusters at most {MAX_CLUSTERED_FIXATIONS:,} true fixations of a volume, not {len(points):,}"
        )
    if len(points) == 0:
        return np.zeros((1, 3))
    neighbour = max(int(0.3 * len(points)), 1) - 1
    typical = np.partition(_distances(points, points), neighbour, axis=1)[:, neighbour].mean()
    ends_saccade = truths.places()[1:] > 0

    def merit(centres: np.ndarray) -> float:
        labels = _distances(points, centres).argmin(axis=1)
        return np.where(labels[1:] != labels[:-1], 1, -1)[ends_saccade].sum() / len(centres)

    return max((mean_shift(points, max(factor * typical, 1e-6)) for factor in _BANDWIDTH_FACTORS), key=merit)


def nearest_clusters(
    fixations: Float[np.ndarray, "n 4"], centres: Float[np.ndarray, "clusters 3"]
) -> Int[np.ndarray, "n"]:
    return _distances(fixations[:, :3], centres).argmin(axis=1)


def labels_at(paths: Framed, index: int, geometry: Geometry, labels: Volume) -> Int[np.ndarray, "n"]:
    """The label under each fixation of one path, whose volume is stored as `geometry`."""
    positions, protocol = paths.fixations[index][:, :3], paths.protocol
    if protocol.canvas is None:
        stored = geometry.positions_from_ras(positions)
    else:
        stored = positions * geometry.shape / protocol.canvas - 0.5 * protocol.index_base
    return labels_under(stored, geometry, labels)


def labels_under(stored: Float[np.ndarray, "n 3"], geometry: Geometry, labels: Volume) -> Int[np.ndarray, "n"]:
    """A map with an affine is placed by it, however it is stored. Without, it is stretched over the volume."""
    if labels.affine is not None and geometry.affine is not None:
        to_map = Geometry(labels.geometry.shape, np.linalg.solve(labels.affine, geometry.affine))
        on_map = labels.geometry.positions_from_world(geometry.positions_to_world(stored))
        if (np.abs(on_map - labels.geometry.nearest_voxels(on_map)) > 1.5 * np.max(to_map.spacing) + 1).any():
            raise InputError(f"the label map {labels.name} does not cover the gaze. It must lie where its volume does.")
    else:
        on_map = (stored + 0.5) * labels.geometry.shape / geometry.shape - 0.5
    return labels.voxels[(*labels.geometry.nearest_voxels(on_map).T, 0)].astype(np.int64)


def padded_for_sequences(paths: Framed, is_prediction: np.ndarray) -> Framed:
    return paths.extended(MIN_FIXATIONS * is_prediction) if paths.protocol.padding == "all" else paths


def sequence_score(paths: Framed, symbols: Ragged, pairs: Int[np.ndarray, "pairs 2"]) -> Float[np.ndarray, "pairs"]:
    """From 0 to 1, higher is closer. Each symbol is repeated by its fixation's duration."""
    repeats = np.floor(paths.symbol_counts()).astype(np.int64)
    if (limit := paths.protocol.sequence_max_fixations) is not None:
        repeats *= symbols.places() < limit
    return alignment.similarity(symbols, pairs, alignment.Equality(1.0, 0.0), repeats)
