"""Slow twins of the fast kernels: loops written straight from the definitions, for RAS arrays."""

import math

import numpy as np
from scipy import ndimage, stats


def cells(path, shape, bins):
    return [
        tuple(
            min(int((v + 0.5) * count / size), count - 1) for v, size, count in zip(row[:3], shape, bins, strict=True)
        )
        for row in path
    ]


def needleman_wunsch(first, second, reward):
    table = np.zeros((len(first) + 1, len(second) + 1))
    for i, a in enumerate(first):
        for j, b in enumerate(second):
            table[i + 1, j + 1] = max(table[i, j] + reward(a, b), table[i, j + 1], table[i + 1, j])
    return table[-1, -1]


def repeated(symbols, path, count):
    return [symbol for symbol, row in zip(symbols, path, strict=True) for _ in range(count(int(row[3] * 1000) / 25))]


def scanmatch(first, second, shape, with_duration):
    a, b = (
        repeated(cells(path, shape, (6, 4, 8)), path, round if with_duration else lambda _: 1)
        for path in (first, second)
    )
    return needleman_wunsch(a, b, lambda p, q: 3.5 - math.dist(p, q)) / (3.5 * max(len(a), len(b)))


def sed(first, second, shape):
    a, b = (cells(path, shape, (5, 5, 5)) for path in (first, second))
    row = list(range(len(b) + 1))
    for i, p in enumerate(a):
        above, row = row, [i + 1]
        for j, q in enumerate(b):
            row.append(min(above[j] + (p != q), above[j + 1] + 1, row[j] + 1))
    return row[-1]


def multimatch(first, second, shape, spacing):
    p, q = first[:, :3] * spacing, second[:, :3] * spacing
    u, v = np.diff(p, axis=0), np.diff(q, axis=0)
    best = {(-1, -1): (0.0, None)}
    for i in range(len(u)):
        for j in range(len(v)):
            source = min(
                (cell for cell in [(i - 1, j - 1), (i - 1, j), (i, j - 1)] if cell in best),
                key=lambda cell: best[cell][0],
            )
            best[i, j] = best[source][0] + math.dist(u[i], v[j]), source
    diagonal, rows, (i, j) = np.linalg.norm(np.multiply(shape, spacing)), [], (len(u) - 1, len(v) - 1)
    while i >= 0:
        lengths, times = (np.linalg.norm(u[i]), np.linalg.norm(v[j])), (first[i, 3], second[j, 3])
        rows.append(
            [
                math.dist(u[i], v[j]) / (2 * diagonal),
                math.acos(u[i] @ v[j] / math.prod(lengths)) / math.pi,
                abs(lengths[0] - lengths[1]) / diagonal,
                math.dist(p[i], q[j]) / diagonal,
                abs(times[0] - times[1]) / max(times),
            ]
        )
        i, j = best[i, j][1]
    return 1 - np.median(rows, axis=0)


def saliency(truth, predictions, other_truths, shape):
    def blurred(path):
        counts = np.zeros((32, 32, 32))
        for cell in cells(path, shape, counts.shape):
            counts[cell] += 1
        return ndimage.gaussian_filter(counts, 1.0) / len(path)

    def at(path):
        return np.array([predicted[cell] for cell in cells(path, shape, predicted.shape)])

    def auc(negatives):
        return stats.mannwhitneyu(at(truth).round(14), negatives.round(14)).statistic / (len(truth) * len(negatives))

    predicted, true, epsilon = blurred(np.concatenate(predictions)), blurred(truth), 2.2204e-16
    return {
        "cc": np.corrcoef(predicted.ravel(), true.ravel())[0, 1],
        "nss": (at(truth).mean() - predicted.mean()) / predicted.std(),
        "kl": (true * np.log(epsilon + true / (predicted + epsilon))).sum(),
        "auc": auc(predicted.ravel()),
        "sauc": auc(at(np.concatenate(other_truths))),
    }


def voxel_map(logits, grid, shape):
    """Equation 7 as written: interpolate the whole map to the voxel grid, and renormalise."""
    centres = [(np.arange(size) + 0.5) * count / size - 0.5 for size, count in zip(shape, grid, strict=True)]
    cell_map = np.exp(np.asarray(logits, np.float64)).reshape(grid)
    voxels = ndimage.map_coordinates(cell_map, np.meshgrid(*centres, indexing="ij"), order=1, mode="nearest")
    return voxels / voxels.sum()
