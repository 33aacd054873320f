"""Our metrics on real human gaze, against published values and other packages."""

import itertools
import json

import numpy as np
import pytest
from helpers import ctsearcher

from ctsearcher_jax import Geometry, read_scanpaths
from ctsearcher_jax.io import write_scanpaths
from ctsearcher_jax.metrics import PROTOCOLS, score_pairs, sequence, simplify
from ctsearcher_jax.metrics.pairs import MULTIMATCH_METRICS
from ctsearcher_jax.metrics.protocols import Framed

SCREEN = Geometry((800, 600, 1))


@pytest.fixture(scope="module")
def scanpaths(real_data):
    names = json.loads((real_data / "osie/split.json").read_text())["test"]
    return [
        each.on(SCREEN) for each in read_scanpaths(real_data / "osie/eye/fixations.mat") if f"{each.name}.jpg" in names
    ]


def as_records(scanpath):
    return np.rec.fromarrays(scanpath.fixations[:, [0, 1, 3]].T, names="start_x,start_y,duration")


def test_the_gazexplain_protocol_gives_the_papers_human_row(scanpaths, real_data, tmp_path):
    write_scanpaths(tmp_path / "test.csv", scanpaths)
    options = ["--shape", "800,600,1", "--protocol", "gazexplain", "--between-readers", "--json"]
    scores = json.loads(ctsearcher("score", real_data / "osie/eye/fixations.mat", tmp_path / "test.csv", *options)[0])
    for metric, published in {
        "scanmatch_duration": 0.38585,
        "multimatch": 0.80769,
        "sed": 7.48122,
        "ss": 0.33158,
    }.items():
        assert scores[metric]["mean"] == pytest.approx(published, abs=1e-5)
    for metric, published in {"cc": 0.9052, "nss": 2.9921, "auc": 0.9106, "sauc": 0.8674}.items():
        assert scores[metric]["mean"] == pytest.approx(published, abs=2e-4)
    assert (scores["sed"]["n"], scores["cc"]["n"]) == (1050, 70)


def test_multimatch_agrees_with_multimatch_gaze(scanpaths):
    peer = pytest.importorskip("multimatch_gaze")
    scores = score_pairs(scanpaths[:-1], scanpaths[1:])
    expected = [peer.docomparison(as_records(a), as_records(b), [800, 600]) for a, b in itertools.pairwise(scanpaths)]
    np.testing.assert_allclose(np.column_stack([scores[metric] for metric in MULTIMATCH_METRICS]), expected, atol=1e-9)


def test_simplification_agrees_with_multimatch_gaze(scanpaths):
    """The package mishandles a short last saccade: it can crash, leave saccades that no longer join up,
    or keep a surplus duration and stop early. We may differ only where its result shows one of these."""
    peer, agreed = pytest.importorskip("multimatch_gaze.multimatch_gaze"), 0
    for scanpath in scanpaths:
        ours = simplify(scanpath).fixations
        try:
            theirs = peer.simplify_scanpath(peer.gen_scanpath_structure(as_records(scanpath)), 100, 45, 0.3)
        except IndexError:
            continue
        saccades, durations = theirs["sac"], theirs["fix"]["dur"]
        starts = np.transpose([saccades["x"], saccades["y"]])
        joined = np.allclose(np.add(saccades["x"], saccades["lenx"]), [*saccades["x"][1:], ours[-1, 0]])
        if joined and len(durations) == len(starts) + 1:
            np.testing.assert_allclose(ours[:-1, :2], starts)
            np.testing.assert_allclose(ours[:, 3], durations)
        agreed += np.array_equal(ours[:-1, :2], starts)
    assert agreed == 1027


def test_sed_agrees_with_rapidfuzz(scanpaths):
    distance = pytest.importorskip("rapidfuzz.distance").Levenshtein.distance
    strings = [((each.positions_vox[:, :2] + 0.5) // (160, 120) @ (1, 5)).astype(int).tolist() for each in scanpaths]
    assert score_pairs(scanpaths[:-1], scanpaths[1:])["sed"].tolist() == list(
        itertools.starmap(distance, itertools.pairwise(strings))
    )


def test_mean_shift_agrees_with_scikit_learn(scanpaths):
    cluster = pytest.importorskip("sklearn.cluster")
    points = Framed.of(scanpaths[:15], PROTOCOLS["gazexplain"]).fixations.values[:, :3]
    for bandwidth in (12.4, 60.0):
        np.testing.assert_allclose(
            sequence.mean_shift(points, bandwidth), cluster.MeanShift(bandwidth=bandwidth).fit(points).cluster_centers_
        )
