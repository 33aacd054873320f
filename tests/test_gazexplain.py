"""GazeXplain from its download to its sentences, and the same language decoder on CT."""

import json
import os
import shutil

import numpy as np
import pytest
import tensorflow_datasets as tfds
from helpers import ctsearcher, refused_command, stored_as, train
from photographs import write_download

import tfds_ctscangaze  # noqa: F401
from ctsearcher_jax import InputError, Scanpath, Volume, load_run, read_scanpaths, read_volume
from ctsearcher_jax.config import DataConfig
from ctsearcher_jax.data.datasets import open_dataset
from ctsearcher_jax.metrics.protocols import Framed, find_protocol
from ctsearcher_jax.models.language.fovea import foveae

DATASETS = ("", "air_d.", "coco_search18_present.", "coco_search18_absent.")
TP_TEST = "COCO/TP/fixations/coco_search18_fixations_TP_test.json"


@pytest.fixture(scope="module")
def download(tmp_path_factory):
    return write_download(tmp_path_factory.mktemp("download"))


@pytest.fixture(autouse=True)
def without_java(monkeypatch):
    """METEOR takes seconds to start, and test_sentences.py has it."""
    monkeypatch.setattr(shutil, "which", lambda _: None)


def opened(root, name, cache, **settings):
    from etils.epath import Path

    return open_dataset(DataConfig(dataset=name, dir=str(root), **settings), "data", Path(cache))


def edit(path, change):
    records = json.loads(path.read_text())
    change(records)
    path.write_text(json.dumps(records))


def test_coco_lies_on_the_canvas_with_the_viewers_own_answers(download, tmp_path):
    case, record = (
        opened(download, "coco_search18/present", tmp_path).test[0],
        json.loads((download / TP_TEST).read_text())[0],
    )
    on_canvas = Framed.of(case.scanpaths[:1], find_protocol("gazexplain")).fixations[0]
    np.testing.assert_allclose(on_canvas[:, :2], np.column_stack([record["X"], record["Y"]]) * (1, 384 / 320))
    assert case.task.prompt(case.task.answers["1"]) == "Question: Is there a stop sign in the image? Answer: yes."
    x, y, _ = case.scanpaths[0].positions_vox[1].astype(int)
    red, green, blue = case.read_volume().voxels[x, y, 0] > 128
    colour = "blue" if blue else "yellow" if red and green else "red" if red else "green"
    assert case.scanpaths[0].sentences[1] == f"There is a {colour} square."
    assert "have a sentence" in ctsearcher("build", download, "--dataset", "coco_search18/absent", "--out", tmp_path)[1]
    example = tfds.data_source(
        "coco_search18/absent", data_dir=tmp_path, split="test", builder_kwargs={"source_dir": download}
    )[0]
    assert list(example["answer"]) == [b"no", b"yes"] and len(example["sentences"]) == example["length"].sum()


def test_air_d_trains_on_no_test_image_unless_asked(download, tmp_path):
    safe, published = (opened(download, "air_d", tmp_path, split=split) for split in ("recording", "published"))
    assert (len(safe.train), len(published.train), len(safe.test)) == (3, 4, 2)
    assert safe.train[0].task.answers == {"AB": "left", "CD": "right"}


def in_official_frame(records):
    for record in records:
        record |= {key: [value * 1680 / 512 for value in record[key]] for key in ("X", "Y", "bbox")}


@pytest.mark.parametrize(
    ("file", "change", "message"),
    [
        (TP_TEST, in_official_frame, r"TP_test\.json counts in 1680x1050 pixels.*present_frame=1680,1050"),
        (
            "COCO/TP/processed/explanation.json",
            lambda all: all[3]["explanation"].pop(),
            r"stop sign_TP000001, subject 2 \(\d sentences for \d",
        ),
        (TP_TEST, lambda all: all[0].update(name="gone.jpg"), "stop sign has no file for gone"),
        (TP_TEST, lambda all: all[1]["X"].pop(), "record 2: stop sign_TP000004: x, y, t must be"),
    ],
    ids=["frame", "length", "image", "columns"],
)
def test_faults_in_a_download_are_named(file, change, message, download, tmp_path):
    root = shutil.copytree(download, tmp_path / "copy")
    edit(root / file, change)
    with pytest.raises(InputError, match=message):
        opened(root, "coco_search18/present", tmp_path)


def test_cotraining_tests_every_dataset_and_the_export_explains(download, tmp_path):
    sizes = {"weights": "random", "width": 16, "heads": 1, "layers": 1}
    settings = {f"model.{part}.{key}": value for part in ("text", "language") for key, value in sizes.items()}
    settings |= {"model.width": 24, "model.heads": 1, "model.encoder_layers": 0, "model.decoder_layers": 1}
    settings |= {
        "model.text.layers": 0,
        "model.max_fixations": 6,
        "model.language.fixations": 4,
        "model.language.max_tokens": 8,
    }
    settings |= {
        "encoder.weights": "random",
        "encoder.input_shape": "56,56,1",
        "encoder.grid": "2,2,1",
        "encoder.layers": 1,
    }
    settings |= {
        "data.dir": download,
        "data.cotrain": "air_d,coco_search18/present,coco_search18/absent",
        "model.answers": 2,
    }
    settings |= {"train.steps": 150, "train.batch_size": 4, "train.validations": 1, "train.learning_rate": 1e-2}
    settings |= {"reinforce.steps": 1, "reinforce.batch_size": 2, "reinforce.validations": 1, "evaluation.seeds": 1}
    settings |= {"precision": "float32", "model.language.dropout": 0, "model.cells": "2,2,1"}
    settings |= {} if os.environ.get("CTSEARCHER_TEST_HUB") else {"evaluation.sentence_model": ""}
    run = train(tmp_path / "run", settings, "osie_gazexplain")
    results = json.loads((run / "results.json").read_text())
    for prefix in DATASETS:
        assert results[f"{prefix}gazexplain"]["model"]["scanmatch"]["n"] >= 4
        rows = results[f"{prefix}sentences/recorded-gaze"]
        assert rows["model"]["cider_r"]["mean"] > 1.5 * max(
            rows[row]["cider_r"]["mean"] for row in ("other_fixation", "commonest_sentence")
        )
    assert ("faithfulness_auc" in results[f"{DATASETS[2]}sentences/predicted-gaze"]["model"]) == (
        "CTSEARCHER_TEST_HUB" in os.environ
    )

    ctsearcher("export", run, "--out", tmp_path / "model")
    shutil.rmtree(run)
    image = next((download / "OSIE/stimuli").iterdir())
    printed, _ = ctsearcher(
        "explain", tmp_path / "model", image, "--question", "Where is the red square?", "--answer", "left"
    )
    assert "square." in printed and "not a diagnosis" in printed


@pytest.mark.skipif(
    not os.environ.get("CTSEARCHER_TEST_FULL_SIZE"), reason="set CTSEARCHER_TEST_FULL_SIZE=1: 3 minutes, and 11 GB"
)
def test_the_published_size_cotrains_and_generates(download, tmp_path):
    settings = {"data.dir": download, "model.language.weights": "google-bert/bert-base-uncased", "reinforce.epochs": 0}
    run = train(tmp_path, settings | {"train.steps": 1, "train.batch_size": 12, "train.validations": 1}, "gazexplain")
    for prefix in DATASETS:
        assert any(any(each.sentences) for each in read_scanpaths(run / f"{prefix}explanations.csv"))


def test_a_fovea_is_centred_on_the_fixation_however_the_volume_is_stored(rng):
    volume = Volume(rng.integers(-1000, 1000, (40, 30, 14)).astype(np.float32), np.diag([1.0, 2, 0.5, 1]))
    seen = foveae(volume, np.array([[7.2, 3.9, 11.0]]))
    assert seen[0, seen.shape[1] // 2] == volume.voxels[7, 4, 11, 0]
    np.testing.assert_array_equal(foveae(stored_as(volume, "SLP"), np.array([[7.2, 3.9, 11.0]])), seen)


def test_a_trained_ct_model_gains_a_language_decoder(tiny, tiny_run, release, tmp_path):
    ct = sorted((release / "cts").iterdir())[0]
    assert "no language decoder" in refused_command("explain", tiny_run, ct)
    settings = {key: value for key, value in tiny.items() if key.startswith(("system", "precision"))}
    sizes = {
        "enabled": True,
        "weights": "random",
        "width": 32,
        "heads": 1,
        "layers": 1,
        "max_tokens": 10,
        "fixations": 32,
    }
    settings |= {f"model.language.{key}": value for key, value in sizes.items()} | {"model.language.alignment": False}
    settings |= {"start_from": tiny_run, "data.num_recordings": 12, "evaluation.samples": 2, "data.split_seed": 0}
    settings |= {"train.steps": 250, "train.batch_size": 2, "train.learning_rate": 2e-3, "train.validations": 1}
    run = train(tmp_path / "run", settings, "demo_explain")
    rows = json.loads((run / "results.json").read_text())["sentences/recorded-gaze"]
    model, other = (rows[row]["structure_balanced_accuracy"]["mean"] for row in ("model", "other_fixation"))
    assert model > 0.5 > 2 * other

    ctsearcher("explain", run, ct, "--scanpath", release / "mds_report.json", "--out", tmp_path)
    table = next(tmp_path.glob("*_explained.csv"))
    assert "not a diagnosis" in table.read_text() and "not a diagnosis" in table.with_suffix(".html").read_text()
    recorded = read_scanpaths(table)[0]
    again = load_run(run).explain(read_volume(ct), [Scanpath(recorded.fixations)])[0]
    assert again.sentences == recorded.sentences and "The gaze is on the lung." in again.sentences
