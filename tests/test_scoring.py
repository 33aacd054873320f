import csv
import json
import math

import numpy as np
import plain
import pytest
from helpers import ctsearcher, moved_to, random_path, refused_command, stored_as

from ctsearcher_jax import Geometry, Scanpath, Volume
from ctsearcher_jax.evaluation.prior import SpatialPrior
from ctsearcher_jax.evaluation.references import reference_rows
from ctsearcher_jax.evaluation.scoring import ALL_METRICS, Comparison, score_comparisons
from ctsearcher_jax.evaluation.statistics import estimate
from ctsearcher_jax.evaluation.tables import Table
from ctsearcher_jax.io import write_scanpaths, write_volume
from ctsearcher_jax.metrics import PROTOCOLS, behaviour, score_pairs

SHAPE = (60, 100, 37)
GEOMETRY = Geometry.from_spacing(SHAPE, (0.7, 0.8, 2.5))
STANDARD = PROTOCOLS["standard"]


def paths(rng, name, count, length=12):
    return [Scanpath(random_path(rng, length, SHAPE, 0.08), GEOMETRY, name, str(number)) for number in range(count)]


@pytest.fixture
def comparisons(rng):
    return [Comparison(name, paths(rng, name, 2), paths(rng, name, 3, 40)) for name in "abc"]


@pytest.fixture
def labels(rng):
    return Volume(rng.integers(0, 4, SHAPE), GEOMETRY.affine)


def test_saliency_matches_its_plain_twin(comparisons):
    scores = score_comparisons(comparisons, STANDARD, ("cc", "nss", "kl", "auc", "sauc")).per_truth.values
    others = [truth.fixations for comparison in comparisons[1:] for truth in comparison.truths]
    first = comparisons[0]
    for metric, expected in plain.saliency(
        first.truths[1].fixations, [each.fixations for each in first.predictions], others, SHAPE
    ).items():
        assert scores[metric][1] == pytest.approx(expected, abs=1e-6), metric


def test_semantic_sequence_score_matches_its_plain_twin(comparisons, labels):
    scores = score_comparisons(comparisons, STANDARD, ["semss"], lambda _: stored_as(labels, "PIR"))
    for pair, found in zip(scores.pairs, scores.per_pair["semss"], strict=True):
        a, b = (
            plain.repeated(
                [labels.voxels[cell][0] for cell in plain.cells(each.fixations, SHAPE, SHAPE)],
                each.fixations,
                math.floor,
            )
            for each in pair
        )
        assert found == pytest.approx(plain.needleman_wunsch(a, b, lambda p, q: float(p == q)) / max(len(a), len(b)))


def test_storage_order_changes_no_metric_of_a_table(comparisons, labels):
    stored = stored_as(labels, "SLA").geometry
    moved = [
        Comparison(
            each.recording, *([moved_to(path, stored) for path in side] for side in (each.truths, each.predictions))
        )
        for each in comparisons
    ]
    expected, found = (
        score_comparisons(each, STANDARD, ALL_METRICS, lambda _: labels).per_truth.values
        for each in (comparisons, moved)
    )
    for metric in ALL_METRICS:
        np.testing.assert_allclose(found[metric], expected[metric], atol=1e-9, err_msg=metric)


def test_a_reader_is_never_compared_with_themselves(rng):
    truths = paths(rng, "a", 2)
    table = score_comparisons(
        [Comparison("a", truths, None), Comparison("b", truths[:1], None)], STANDARD, ["sed"]
    ).per_truth
    distance = score_pairs(truths[:1], truths[1:])["sed"][0]
    np.testing.assert_array_equal(table.values["sed"], [distance, distance, np.nan])


def test_intervals_resample_recordings_and_not_rows(rng):
    values, names = rng.normal(size=60), [str(number) for number in range(60)]
    once, copied = estimate(values, names), estimate(np.tile(values, 5), names * 5)
    assert copied["ci95"] == pytest.approx(once["ci95"])
    assert np.diff(once["ci95"])[0] == pytest.approx(2 * 1.96 * values.std() / 60**0.5, rel=0.06)
    assert estimate(np.array([1, 3, np.nan]), ["a", "a", "b"], np.array([3.0, 1, 9])) == {
        "mean": 1.5,
        "ci95": None,
        "n": 4,
    }


def test_the_prior_sums_to_one_on_a_thin_volume_and_learns_where_readers_look(rng):
    near_corner = [Scanpath(random_path(rng, 50, (20, 30, 9)), GEOMETRY) for _ in range(12)]
    prior = SpatialPrior.fit(near_corner[:8], near_corner[8:])
    thin = Geometry((16, 16, 5))
    every_bin = Scanpath(np.column_stack([np.indices(thin.shape).reshape(3, -1).T, np.zeros(1280)]), thin)
    assert np.exp(prior.bin_log_probs(every_bin)).sum() == pytest.approx(1)
    assert (
        prior.bin_log_probs(near_corner[-1]).mean()
        > SpatialPrior.uniform(prior.bins).bin_log_probs(near_corner[-1]).mean() + 3
    )


def test_reference_rows_do_not_depend_on_storage_order(rng, labels):
    train = paths(rng, "t", 6)
    for name, row in reference_rows(train, SpatialPrior.fit(train[:4], train[4:])).items():
        drawn = [
            row.sample(grid, "a", 1, np.random.default_rng(1))[0]
            for grid in (GEOMETRY, stored_as(labels, "IPL").geometry)
        ]
        np.testing.assert_allclose(drawn[0].positions_mm, drawn[1].positions_mm, atol=1e-9, err_msg=name)


def test_score_averages_over_samples_and_says_what_it_left_out(rng, tmp_path):
    truths, predictions = (
        paths(rng, "a", 1) + paths(rng, "b", 1) + paths(rng, "lonely", 1),
        paths(rng, "a", 3) + paths(rng, "b", 1, 2),
    )
    write_scanpaths(tmp_path / "truth.csv", truths)
    write_scanpaths(tmp_path / "predicted.csv", predictions + paths(rng, "stray", 1))
    for name in "ab":
        write_volume(tmp_path / "cts" / f"{name}.nii.gz", Volume(np.zeros(SHAPE), GEOMETRY.affine))
    files = "score", tmp_path / "truth.csv", tmp_path / "predicted.csv"
    printed, notes = ctsearcher(*files, "--volumes", tmp_path / "cts", "--json", "--pairs", tmp_path / "pairs.csv")
    scores, expected = json.loads(printed), score_pairs([truths[0]] * 3 + [truths[1]], predictions)
    assert scores["sed"]["mean"] == pytest.approx((expected["sed"][:3].mean() + expected["sed"][3]) / 2)
    assert scores["multimatch_length"] == {
        "mean": pytest.approx(expected["multimatch_length"][:3].mean()),
        "ci95": None,
        "n": 1,
    }
    assert all(
        part in notes
        for part in (
            "no prediction: 1 volumes (lonely)",
            "no truth: 1 volumes (stray)",
            "1 of 4 pairs are too short (the first: b",
        )
    )
    assert [float(row["sed"]) for row in csv.DictReader((tmp_path / "pairs.csv").read_text().splitlines())] == expected[
        "sed"
    ].tolist()
    assert "Protocol standard-voxels" in ctsearcher(*files, "--shape", "60,100,37")[0]
    assert "would overwrite" in refused_command(*files, "--shape", "60,100,37", "--pairs", tmp_path / "pairs.csv")
    assert "truth.csv: scanpath a, subject 0: fixation" in refused_command(*files, "--shape", "6,10,3")


def test_users_text_stays_text_in_markdown_and_latex():
    table = Table("50% of it", ["a|b", "<i>"], [[r"\input{x}", "[a](b)"]])
    assert table.markdown().splitlines()[2].split() == ["|", r"a\|b", "|", r"\<i\>", "|"]
    assert r"[a\](b)" in table.markdown()
    assert r"\textbackslash{}input\{x\}" in table.latex() and r"50\% of it" in table.latex()


def test_behaviour_of_a_path_worked_by_hand():
    geometry = Geometry.from_spacing((100, 100, 101), (2, 2, 1))
    rows = [[20, 20, 0, 1], [20, 20, 60, 1], [20, 60, 60, 1], [20, 60, 30, 1], [20, 60, 35, 0.5], [50, 20, 40, 0.5]]
    inside = np.zeros(geometry.shape, bool)
    inside[:, :, 30:32] = True
    measures = behaviour.measure(Scanpath(rows, geometry), behaviour.Mask(inside, 1))
    assert [measures[name] for name in ("courses", "full_runs", "half_runs", "oscillations")] == [3, 1, 1, 1]
    assert measures["saccade_amplitude"] == pytest.approx((80 + 100) / 5)
    assert measures["quadrant_crossings_per_s"] == pytest.approx(2 / 5)
    assert measures["coverage"] == pytest.approx(np.pi * 15**2 / (2 * 100**2), rel=0.01)


def test_behaviour_tells_simulated_drillers_from_scanners(release, tmp_path):
    printed, _ = ctsearcher(
        "behaviour", release / "mds_report.json", "--volumes", release / "cts", "--csv", tmp_path / "each.csv"
    )
    rows = list(csv.DictReader((tmp_path / "each.csv").read_text().splitlines()))
    drillers, scanners = (
        [float(row["eye_movement_index"]) for row in rows if row["subject"] in who] for who in ("13", "24")
    )
    assert max(drillers) < min(scanners)
    assert all(0 < float(row["coverage"]) < 1 for row in rows)
    assert "p50" in printed


def test_the_body_mask_holds_a_real_ct_s_lungs(real_data):
    from ctsearcher_jax import read_volume

    body = behaviour.Mask.of_body(read_volume(real_data / "ct-chest/chest.nii.gz")).inside
    lungs = behaviour.Mask.above(read_volume(real_data / "ct-chest/chest_lungmask.nii.gz"), 0).inside
    assert body[lungs].mean() > 0.95 and body.mean() < 0.9
