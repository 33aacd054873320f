import json
from pathlib import Path

import numpy as np
import plain
import pytest
from helpers import moved_to, random_path, stored_as

from ctsearcher_jax import Geometry, InputError, Scanpath, Volume
from ctsearcher_jax.metrics import PAIR_METRICS, score_pairs, simplify
from ctsearcher_jax.metrics.pairs import MULTIMATCH_METRICS

SHAPE, SPACING = (60, 100, 37), (0.7, 0.8, 2.5)
ZIGZAG = np.array([[5, 5, 5, 0.2], [25, 10, 9, 0.3], [10, 60, 20, 0.1], [40, 90, 30, 0.4]])


def score_one(truth, prediction, **options):
    return {name: values[0] for name, values in score_pairs([truth], [prediction], SHAPE, **options).items()}


def test_ct_searcher_protocol_matches_the_authors_code():
    cases = json.loads((Path(__file__).parent / "conformance/metrics_3d.json").read_text())
    scores = score_pairs(
        *([case[side] for case in cases] for side in ("truth", "prediction")), (512,) * 3, protocol="ct-searcher"
    )
    for index, case in enumerate(cases):
        for metric, expected in case["expected"].items():
            has_equally_cheap_alignments = (case["name"], metric) == ("cells16-222-180", "multimatch_duration")
            tolerance = 0.004 if has_equally_cheap_alignments else 1e-6
            assert scores[metric][index] == pytest.approx(expected, abs=tolerance), (case["name"], metric)


def test_kernels_match_their_plain_twins(rng):
    # The lengths straddle the kernels' strips and buckets, and the durations their blocks.
    lengths = [(3, 3), (4, 24), (25, 7), (64, 66), (127, 129), (130, 3), (5, 257), (128, 128), (385, 20)]
    truths, predictions = (
        [random_path(rng, pair[side], SHAPE, 0.3 if max(pair) < 30 else 0.04) for pair in lengths] for side in (0, 1)
    )
    truths.append(random_path(rng, 6, SHAPE, 0.4))
    predictions.append(random_path(rng, 140, SHAPE, 0.4))
    scores = score_pairs(truths, predictions, SHAPE, SPACING)
    for index, pair in enumerate(zip(truths, predictions, strict=True)):
        expected = [plain.scanmatch(*pair, SHAPE, False), plain.scanmatch(*pair, SHAPE, True), plain.sed(*pair, SHAPE)]
        expected += list(plain.multimatch(*pair, SHAPE, SPACING))
        np.testing.assert_allclose([scores[metric][index] for metric in PAIR_METRICS], expected, atol=1e-6)


def test_a_case_worked_by_hand():
    truth = [[0, 0, 0, 0.1], [30, 0, 0, 0.1], [30, 40, 0, 0.1]]
    prediction = [[0, 0, 0, 0.05], [40, 0, 0, 0.2], [40, 40, 0, 0.1]]
    scores, diagonal = score_one(truth, prediction), np.linalg.norm(SHAPE)
    assert scores["scanmatch"] == pytest.approx((3.5 + 2.5 + 2.5) / 10.5)
    assert scores["sed"] == 2
    assert scores["multimatch_length"] == pytest.approx(1 - 5 / diagonal)
    assert scores["multimatch_direction"] == 1
    assert scores["multimatch_duration"] == pytest.approx(0.5)


@pytest.mark.parametrize("protocol", ["standard", "ct-searcher"])
def test_order_and_company_in_a_batch_change_no_score(protocol, rng):
    truths, predictions = ([random_path(rng, length, SHAPE) for length in rng.integers(0, 60, 30)] for _ in range(2))
    together = score_pairs(truths, predictions, SHAPE, protocol=protocol)
    backwards = score_pairs(truths[::-1], predictions[::-1], SHAPE, protocol=protocol)
    alone = [score_one(*pair, protocol=protocol) for pair in zip(truths, predictions, strict=True)]
    for metric in PAIR_METRICS:
        np.testing.assert_array_equal(backwards[metric][::-1], together[metric])
        np.testing.assert_array_equal([scores[metric] for scores in alone], together[metric])


def test_the_amount_and_content_of_padding_change_no_score(rng, monkeypatch):
    from ctsearcher_jax.metrics import alignment, multimatch
    from ctsearcher_jax.metrics.ragged import Ragged

    pairs = [[random_path(rng, length, SHAPE, 0.05) for length in (3, 9, 20)] for _ in range(2)]
    expected, padded = score_pairs(*pairs, SHAPE), Ragged.padded

    def padded_with_noise(*args):
        rows, lengths = padded(*args)
        for row, length in zip(rows, lengths, strict=True):
            row[length:] = rng.integers(0, 6, row[length:].shape)
        return rows, lengths

    monkeypatch.setattr(Ragged, "padded", padded_with_noise)
    for module in (alignment, multimatch):
        monkeypatch.setattr(module, "_BUCKETS", module._BUCKETS[1:])
    np.testing.assert_equal(score_pairs(*pairs, SHAPE), expected)


@pytest.mark.parametrize("codes", ["LPS", "SLA", "PIR"])
def test_storage_order_changes_no_standard_score(codes, rng):
    volume = Volume(np.zeros(SHAPE), np.diag([*SPACING, 1]))
    paths = [Scanpath(random_path(rng, 20, SHAPE), volume.geometry) for _ in range(8)]
    moved = [moved_to(path, stored_as(volume, codes).geometry) for path in paths]
    expected, found = score_pairs(paths[:4], paths[4:]), score_pairs(moved[:4], moved[4:])
    for metric in PAIR_METRICS:
        np.testing.assert_allclose(found[metric], expected[metric], atol=1e-9)


def test_short_paths_have_their_documented_scores():
    empty, one = np.zeros((0, 4)), ZIGZAG[:1]
    scores = score_pairs([empty, ZIGZAG, ZIGZAG, ZIGZAG], [empty, empty, one, ZIGZAG[:2]], SHAPE)
    np.testing.assert_allclose(scores["scanmatch"], [np.nan, 0, 0.25, 0.5])
    assert scores["sed"].tolist() == [0, 4, 3, 2]
    assert np.isnan([scores[metric] for metric in MULTIMATCH_METRICS]).all()


def test_zero_saccades_and_zero_durations_have_their_documented_scores():
    still, instant = np.tile(ZIGZAG[0], (4, 1)), ZIGZAG * (1, 1, 1, 0)
    assert score_one(still, still)["multimatch_direction"] == 1
    assert score_one(still, ZIGZAG)["multimatch_direction"] == pytest.approx(0.5)
    assert score_one(instant, instant)["multimatch_duration"] == 1
    assert np.isnan(score_one(instant, instant)["scanmatch_duration"])
    assert [score_one(instant, ZIGZAG)[metric] for metric in ("scanmatch_duration", "multimatch_duration")] == [0, 0]


def test_gaze_on_and_just_past_the_border_scores_as_the_border_voxel():
    border = np.array([[0, 0, 0, 0.2], [59, 99, 36, 0.2], [0, 99, 0, 0.2]])
    past = np.array([[-1, -1, -1, 0.2], [60, 100, 37, 0.2], [0, 100, 0, 0.2]])
    assert score_one(border, past) == dict.fromkeys(PAIR_METRICS, 1) | {"sed": 0}


def test_standard_tells_scrolling_up_from_scrolling_down():
    up = np.array([[30, 50, z, 0.2] for z in range(0, 30, 5)])
    assert score_one(up, up[::-1])["multimatch_direction"] == 0


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda: score_pairs([ZIGZAG], [ZIGZAG]), "Pass `shape`"),
        (lambda: score_pairs([ZIGZAG], [], SHAPE), "1 truths but 0 predictions"),
        (lambda: score_pairs([ZIGZAG], [ZIGZAG], [SHAPE] * 2), "three for each of the 1 pairs"),
        (lambda: score_pairs([ZIGZAG] * 2, [ZIGZAG, ZIGZAG * (1, 1, 1, 1000)], SHAPE), "prediction 1: .*milliseconds"),
        (lambda: score_pairs([ZIGZAG], [ZIGZAG], (9, 9, 9)), "truth 0: .*outside"),
        (lambda: score_pairs([Scanpath(ZIGZAG, Geometry(SHAPE))], [ZIGZAG], (512,) * 3), "must all agree"),
        (lambda: score_pairs([ZIGZAG], [ZIGZAG], SHAPE, protocol="gazexplain"), "for images"),
        (lambda: score_pairs([ZIGZAG], [ZIGZAG], SHAPE, protocol="paper"), "no protocol 'paper'"),
    ],
)
def test_a_bad_call_is_refused(call, cause):
    with pytest.raises(InputError, match=cause):
        call()


def test_simplification_merges_a_scroll_but_keeps_its_turn_and_long_fixations():
    scroll = np.array([[30, 50, z, 0.1] for z in (0, 15, 30, 15, 0)])
    assert simplify(Scanpath(scroll, Geometry(SHAPE))).positions_vox[:, 2].tolist() == [0, 30, 0]
    scroll[1, 3] = 1.0
    assert simplify(Scanpath(scroll, Geometry(SHAPE))).positions_vox[:, 2].tolist() == [0, 15, 30, 0]
