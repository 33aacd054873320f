"""Each metric beside its fastest peer from PyPI, and `ctsearcher score` as a whole process.

    python benchmarks/metrics.py

We are timed through `score_pairs`, checks and binning included, on every core. A peer gets its strings
ready-made, and every core too if it releases the GIL. The slow peers are timed on a sample of the pairs,
and scaled by the cells of their matrices.
"""

import functools
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

import multimatch_gaze
import numba
import numpy as np
import parasail
from rapidfuzz import process
from rapidfuzz.distance import Levenshtein
from timing import alternate, print_table, whole_process

from ctsearcher_jax import Scanpath
from ctsearcher_jax.cores import map_on_cores, num_cores
from ctsearcher_jax.io import write_scanpaths
from ctsearcher_jax.metrics import PAIR_METRICS, score_pairs
from ctsearcher_jax.metrics.pairs import MULTIMATCH_METRICS

SHAPE, BINS = np.array([512, 512, 186]), (6, 4, 8)
CELLS = np.indices(BINS).reshape(3, -1).T
REWARDS = 3.5 - np.linalg.norm(CELLS[:, None] - CELLS, axis=-1)


def scanpath(rng: np.random.Generator, length: int, mean_s: float = 0.4) -> np.ndarray:
    walk = rng.uniform(0, 1, 3) + np.cumsum(rng.normal(0, (0.15, 0.15, 0.04), (length, 3)), axis=0)
    return np.column_stack([np.abs(walk % 2 - 1) * (SHAPE - 1), rng.lognormal(np.log(mean_s) - 0.125, 0.5, length)])


def string(path: np.ndarray, bins: tuple[int, ...], with_duration: bool) -> np.ndarray:
    symbols = np.ravel_multi_index(tuple(((path[:, :3] + 0.5) * bins / SHAPE).astype(int).T), bins)
    return np.repeat(symbols, np.round(np.trunc(path[:, 3] * 1000) / 25).astype(int)) if with_duration else symbols


@numba.njit(nogil=True)
def full_matrix(first: np.ndarray, second: np.ndarray, rewards: np.ndarray) -> float:
    table = np.zeros((len(first) + 1, len(second) + 1))
    for i in range(len(first)):
        for j in range(len(second)):
            table[i + 1, j + 1] = max(table[i, j] + rewards[first[i], second[j]], table[i, j + 1], table[i + 1, j])
    return table[-1, -1] / (3.5 * max(len(first), len(second)))


def parasail_scorer(bits: int, scale: int) -> Callable[[bytes, bytes], float]:
    """Its scores are integers, so each reward is rounded to 1 / scale."""
    matrix = parasail.matrix_create(bytes(range(1, 1 + len(CELLS))), 0, 0, case_sensitive=True)
    for (i, j), reward in np.ndenumerate(REWARDS):
        matrix.set_value(i, j, round(reward * scale))
    align = getattr(parasail, f"nw_scan_{bits}")
    return lambda first, second: align(first, second, 0, 0, matrix).score / (3.5 * scale * max(len(first), len(second)))


def each_pair(scorer: Callable[..., float], pairs: list[list], threads: bool) -> list[float]:
    return map_on_cores(lambda pair: scorer(*pair), pairs) if threads else [scorer(*pair) for pair in pairs]


def compare(label: str, truths: list[np.ndarray], predictions: list[np.ndarray]) -> list[list[object]]:
    pairs, rows = list(zip(truths, predictions, strict=True)), []
    cells = np.array([len(a) * len(b) for a, b in pairs])

    def ours(*metrics: str) -> Callable[[], dict[str, np.ndarray]]:
        return lambda: score_pairs(truths, predictions, SHAPE, metrics=metrics)

    def sample(budget: float) -> tuple[int, float]:
        count = min(max(int(np.searchsorted(np.cumsum(cells), budget)), 1), len(pairs))
        return count, cells.sum() / cells[:count].sum()

    def report(metric: str, peer: str, our_s: float, peer_s: float, error: object = "") -> None:
        rows.append([label, metric, 1000 * our_s / len(pairs), peer, 1000 * peer_s / len(pairs), peer_s / our_s, error])

    for metric in ("scanmatch", "scanmatch_duration"):
        strings = [[string(path, BINS, metric != "scanmatch") for path in pair] for pair in pairs]
        encoded = [[(each + 1).astype(np.uint8).tobytes() for each in pair] for pair in strings]
        count, factor = sample(1.5e6 if metric != "scanmatch" else np.inf)
        scorers = {"parasail, 32 bits": parasail_scorer(32, 10_000)}
        if scale := int(32_000 / (3.5 * max(min(map(len, pair)) for pair in strings))):
            scorers["parasail, 16 bits"] = parasail_scorer(16, scale)
        threads = cells.mean() > 1000  # Below that, handing a pair to a thread costs more than scoring it.
        peers = {name: functools.partial(each_pair, scorer, encoded, threads) for name, scorer in scorers.items()}
        for name, threaded in (("Numba, one core", False), ("Numba", threads)):
            peers[name] = functools.partial(
                each_pair, lambda a, b: full_matrix(a, b, REWARDS), strings[:count], threaded
            )
        seconds, expected = alternate({"ours": ours(metric), **peers}, rounds=3), ours(metric)()[metric]
        for name, peer in peers.items():
            found = np.array(peer())
            report(
                metric,
                name,
                seconds["ours"],
                seconds[name] * (factor if "Numba" in name else 1),
                f"{np.abs(found - expected[: len(found)]).max():.0e}",
            )

    texts = [["".join(map(chr, string(path, (5, 5, 5), False))) for path in side] for side in (truths, predictions)]
    seconds = alternate(
        {"ours": ours("sed"), "peer": lambda: process.cpdist(*texts, scorer=Levenshtein.distance)}, rounds=5
    )
    report("sed", "RapidFuzz", seconds["ours"], seconds["peer"])

    count, factor = sample(7e5)
    records = [
        [np.rec.fromarrays(path[:, [0, 1, 3]].T, names="start_x,start_y,duration") for path in pair]
        for pair in pairs[:count]
    ]
    seconds = alternate({"multimatch": ours(*MULTIMATCH_METRICS), "all eight": ours(*PAIR_METRICS)}, rounds=5)
    peer_s = alternate(
        {"peer": lambda: [multimatch_gaze.docomparison(*pair, [512, 512]) for pair in records]}, rounds=1, warm_up=False
    )["peer"]
    for metric, our_s in seconds.items():
        report(metric, "multimatch-gaze", our_s, peer_s * factor)
    return rows


def time_command(label: str, sides: list[list[np.ndarray]]) -> list[object]:
    with tempfile.TemporaryDirectory() as folder:
        tables = [Path(folder) / name for name in ("truth.csv", "predicted.csv")]
        for table, paths in zip(tables, sides, strict=True):
            write_scanpaths(table, [Scanpath(path, None, f"case{number}", "1") for number, path in enumerate(paths)])
        command = [Path(sys.executable).with_name("ctsearcher"), "score", *tables, "--shape", "512,512,186"]
        whole_process(command)  # Fills the cache of compiled programs.
        return [label, *whole_process(command)]


def main() -> None:
    rng = np.random.default_rng(2027)
    lengths = rng.gamma(3, 1, (2, 183))
    lengths = np.maximum(np.round(lengths * 222 / lengths.mean()), 3).astype(int)
    mixed = [[scanpath(rng, length) for length in side] for side in lengths]
    rows = compare("mixed", *mixed)
    for length, count in ((10, 2000), (222, 64), (400, 32), (1507, num_cores())) if "--quick" not in sys.argv else ():
        rows += compare(str(length), *([scanpath(rng, length) for _ in range(count)] for _ in range(2)))
    print_table(
        ["Fixations", "Metric", "Ours, ms a pair", "Peer", "Peer, ms a pair", "Ratio", "Largest difference"], rows
    )
    longest = [[scanpath(rng, 2708, 600 / 2708)] for _ in range(2)]
    commands = [
        time_command("183 mixed pairs", mixed),
        time_command("1,830 mixed pairs", [side * 10 for side in mixed]),
        time_command("One pair of 2,708 fixations, 10 minutes each", longest),
    ]
    print_table(["`ctsearcher score` on", "Seconds", "Peak GB"], commands)


if __name__ == "__main__":
    main()
