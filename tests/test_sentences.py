"""Sentences in files, their scores, and `ctsearcher annotate`."""

import json
import math
import os
import shutil

import numpy as np
import pytest
from helpers import ctsearcher, refused_command, stored_as
from PIL import Image

from ctsearcher_jax import Geometry, Scanpath, Volume, read_scanpaths
from ctsearcher_jax.annotation.describer import Describer, cleaned
from ctsearcher_jax.annotation.groups import fixation_groups, picture_of
from ctsearcher_jax.evaluation.sentences import SentenceScorer
from ctsearcher_jax.io import write_scanpaths, write_volume
from ctsearcher_jax.metrics import simplify
from ctsearcher_jax.metrics.language import auc_shares, score_sentences, words_of
from ctsearcher_jax.task import Task


def test_cider_r_by_hand():
    references = [["a red cup"], ["a blue car"], ["two dogs play here"]]
    scores = score_sentences(["A red cup.", "a car car", "two dogs play here"], references)["cider_r"]
    common, rare = math.log(3 / 2), math.log(3)
    cosine = (common**2 + rare**2) / math.hypot(common, 2 * rare) / math.hypot(common, rare, rare)
    np.testing.assert_allclose(scores, [750, 1000 * cosine / 4 * 0.5 ** (0.8 / 2), 1000])
    assert np.isnan(score_sentences(["a cup"], [["a cup"]])["cider_r"]).all()
    short, empty = score_sentences(["two dogs", "", "a"], references[::-1])["cider_r"][:2]
    assert empty == 0 and short == pytest.approx(1000 * (0.5**0.5 + 3**-0.5) / 4 * math.exp(-0.2 / 4))


@pytest.mark.skipif(not shutil.which("java"), reason="needs Java")
def test_words_and_scores_are_coco_captions():
    tokenizer = pytest.importorskip("pycocoevalcap.tokenizer.ptbtokenizer").PTBTokenizer()
    texts = ["There's a man's T-shirt, which isn't blue.", 'A 3.5 mm nodule; 1,000 "cars" and/or 5% more!']
    theirs = tokenizer.tokenize({index: [{"caption": text}] for index, text in enumerate(texts)})
    assert [" ".join(words_of(text)) for text in texts] == [theirs[0][0], theirs[1][0]]
    scores = score_sentences(["one two three four five", "", "six"], [["one two three four six"], ["seven"], [""]])
    np.testing.assert_allclose(scores["bleu_4"], [100 * (4 / 5 * 3 / 4 * 2 / 3 / 2) ** 0.25, 0, np.nan], atol=1e-4)
    np.testing.assert_allclose(scores["rouge_l"], [80, 0, np.nan])
    assert 30 < scores["meteor"][0] < 100 and scores["meteor"][1] == 0


def test_auc_shares_average_to_scikit_learns_auc(rng):
    metrics = pytest.importorskip("sklearn.metrics")
    labels = rng.random(200) < 0.3
    scores = rng.normal(labels, 1).round(1)
    assert np.nanmean(auc_shares(scores, labels)) == pytest.approx(metrics.roc_auc_score(labels, scores))


def said(subject, *sentences, xs=(10, 90, 50)):
    return Scanpath([(x, 10, 0, 0.2) for x in xs], Geometry((100, 60, 1)), "scene", subject, sentences)


def test_scanpaths_are_scored_whole_with_diversity_and_faithfulness(monkeypatch):
    monkeypatch.setattr(shutil, "which", lambda _: None)
    truths = [said("1", "A cup.", "A dog.", "A dog."), said("2", "A cup.", "", "A dog.")]
    tasks = {"scene": Task(target="cup", target_box_px=(0, 0, 8, 20))}
    scorer = SentenceScorer(truths, str, tasks, lambda texts: np.array([[1, "cup" in each] for each in texts], float))
    right, wrong = (
        scorer.by_scanpath([each] * 2).estimates() for each in (truths[0], said("", "A dog.", "A cup.", "A cup."))
    )
    means = {name: right[name]["mean"] for name in ("faithfulness_auc", "vocabulary", "length_words", "unique_percent")}
    assert means == pytest.approx(
        {"faithfulness_auc": 1, "vocabulary": 3, "length_words": 6, "unique_percent": 200 / 3}
    )
    assert wrong["faithfulness_auc"]["mean"] == 0 and right["length_words"]["n"] == 1
    assert scorer.by_fixation(truths).estimates()["cider_r"]["n"] == 5


@pytest.mark.parametrize("suffix", ["csv", "json"])
def test_sentences_stay_with_their_fixations(suffix, tmp_path):
    scanpath = said("1", '=SUM(1), "one"', "", "three\n" + "鼓矫霖槽" * 4)
    write_scanpaths(tmp_path / "first.csv", [scanpath, said("2")])
    ctsearcher("convert", tmp_path / "first.csv", tmp_path / f"second.{suffix}")
    assert [each.sentences for each in read_scanpaths(tmp_path / f"second.{suffix}")] == [scanpath.sentences, ()]
    assert simplify(said("1", "a", "b", "c", xs=(10, 50, 90))).sentences == ("a", "c")


@pytest.mark.parametrize(
    ("answer", "sentence"),
    [
        ("There is a dog in the red circle. It is brown.", "There is a dog."),
        ("There is a cup, which is inside the circle, on a desk", "There is a cup on a desk."),
        ("There is a man with a red circle around his head.", "There is a man."),
        ("There is a red circle in the image.", ""),
        ("There is", ""),
        ("There is a cat, a big one, " + "and more " * 9, "There is a cat, a big one."),
    ],
)
def test_answers_are_cleaned(answer, sentence):
    assert cleaned(answer) == sentence


def test_every_fixation_lies_in_its_groups_circle_and_the_circle_is_drawn_there(rng):
    points = np.vstack([rng.normal((600, 100), 10, (60, 2)), rng.uniform(0, 600, (90, 2))])
    groups = fixation_groups(np.pad(points, ((0, 0), (0, 1))), 800)
    assert sorted(np.concatenate([each.members for each in groups])) == list(range(150))
    assert all(np.linalg.norm(points[each.members] - each.centre_px, axis=1).max() < 63.5 for each in groups)
    red = np.argwhere(np.asarray(picture_of(Image.new("RGB", (800, 600)), groups[0], None, True))[..., 0])
    np.testing.assert_allclose([*red.mean(axis=0)[::-1], np.ptp(red[:, 0])], [600, 100, 125], atol=5)


@pytest.fixture
def photos(tmp_path):
    scanpaths = []
    for name, colour in (("first", "blue"), ("second", "green")):
        Image.new("RGB", (100, 60), colour).save(tmp_path / f"{name}.png")
        scanpaths.append(Scanpath([(10, 10, 0, 0.2), (12, 11, 0, 0.3), (80, 40, 0, 0.2)], None, name, "1"))
    write_scanpaths(tmp_path / "gaze.csv", scanpaths)
    return ["annotate", tmp_path / "gaze.csv", "--volumes", tmp_path, "--out", tmp_path / "said.csv"]


def test_annotation_resumes_is_marked_and_can_be_scored(photos, tmp_path, monkeypatch):
    asked = []

    def describe(self, pictures):
        asked.append(len(pictures))
        if len(asked) == 2:
            raise KeyboardInterrupt
        return [f"There is thing {len(asked)} of place {index} in the red circle." for index in range(len(pictures))]

    monkeypatch.setattr(Describer, "__call__", describe)
    monkeypatch.setattr(shutil, "which", lambda _: None)
    with pytest.raises(SystemExit):
        ctsearcher(*photos)
    assert not (tmp_path / "said.csv").exists()
    ctsearcher(*photos)
    assert asked == [2, 2, 2] and "model-labelled" in (tmp_path / "said.csv").read_text()
    assert read_scanpaths(tmp_path / "said.csv")[0].sentences == tuple(f"There is thing 1 of place {n}." for n in "001")
    scoring = ["score", *[tmp_path / "said.csv"] * 2, "--volumes", tmp_path, "--json", "--sentences"]
    assert json.loads(ctsearcher(*scoring, "fixation")[0])["cider_r"]["n"] == 6
    assert json.loads(ctsearcher(*scoring, "scanpath")[0])["cider_r"]["n"] == 2
    (tmp_path / "second.png").unlink()
    assert "no file for second" in refused_command(*photos, "--overwrite")


@pytest.mark.skipif(not os.environ.get("CTSEARCHER_TEST_HUB"), reason="set CTSEARCHER_TEST_HUB=1 to download SmolVLM")
def test_a_real_model_names_what_is_in_the_circle(real_data, tmp_path):
    pytest.importorskip("transformers")
    write_scanpaths(tmp_path / "gaze.csv", [Scanpath([(450, 400, 0, 0.2)], None, "1003", "1")])
    options = ["--model", "HuggingFaceTB/SmolVLM-256M-Instruct", "--window-deg", 10, "--out", tmp_path / "said.csv"]
    ctsearcher("annotate", tmp_path / "gaze.csv", "--volumes", real_data / "osie/stimuli", *options)
    assert "dog" in read_scanpaths(tmp_path / "said.csv")[0].sentences[0]


def test_label_maps_name_the_structure_however_they_are_stored(tmp_path):
    labels = np.zeros((6, 10, 14), np.float32)
    labels[1, 2, 3], labels[4, 7, 11] = 3, 8
    volume = Volume(labels, np.diag([1.0, 2, 3, 1]))
    write_volume(tmp_path / "cts/scan.nii.gz", volume)
    write_volume(tmp_path / "labels/scan.nii.gz", stored_as(volume, "SLP"))
    write_scanpaths(tmp_path / "gaze.csv", [Scanpath([(1, 2, 3, 1), (0, 0, 0, 1), (4, 7, 11, 1)], None, "scan", "1")])
    words = ["annotate", tmp_path / "gaze.csv", "--volumes", tmp_path / "cts", "--out", tmp_path / "said.csv"]
    words += ["--labels", tmp_path / "labels", "--names", tmp_path / "names.csv"]
    (tmp_path / "names.csv").write_text("label,name\n3,kidney_left\n")
    assert "no name for label 8" in refused_command(*words)
    (tmp_path / "names.csv").write_text("Label;Name\n3;kidney_left\n8;Liver\n")
    ctsearcher(*words)
    assert read_scanpaths(tmp_path / "said.csv")[0].sentences == (
        "The gaze is on the left kidney.",
        "",
        "The gaze is on the liver.",
    )
