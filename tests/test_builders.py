import json
import re
import shutil
import subprocess
import sys

import numpy as np
import pytest
import tensorflow_datasets as tfds
from etils import epath
from helpers import refusal, train

import tfds_ctscangaze
from ctsearcher_jax import InputError, read_scanpaths, read_volume
from ctsearcher_jax.config import DataConfig
from ctsearcher_jax.data.datasets import open_dataset
from ctsearcher_jax.data.splits import cross_validation_folds, split_recordings


@pytest.fixture(autouse=True)
def no_google_servers(monkeypatch):
    for name in ("gcs_dataset_info_files", "is_dataset_on_gcs"):
        monkeypatch.setattr(
            f"tensorflow_datasets.core.utils.gcs_utils.{name}", lambda *_: pytest.fail("TFDS reached for the network")
        )


def source(name, release, data_dir, **settings):
    return tfds.data_source(name, split="all", data_dir=data_dir, builder_kwargs={"source_dir": release, **settings})


def test_examples_hold_the_release_s_voxels_gaze_and_text(release, tmp_path):
    examples, truths = (
        list(source("ct_scan_gaze/original", release, tmp_path)),
        read_scanpaths(release / "mds_report.json"),
    )
    assert len(examples) == 12
    for example in examples:
        name = example["name"].decode()
        volume = read_volume(release / "cts" / f"{name}.nii.gz")
        np.testing.assert_array_equal(example["volume"], volume.voxels)
        np.testing.assert_array_equal(example["affine"], volume.affine)
        found = [
            (reader.decode(), rows[:length].tolist())
            for reader, rows, length in zip(example["reader"], example["scanpaths"], example["length"], strict=True)
        ]
        assert found == [(each.subject, each.fixations.tolist()) for each in truths if each.name == name]
        assert example["recording"].decode() == name.split("_")[0]
        assert b"nodule" in example["findings"][0] and example["findings"][0] in example["report"]
    simplified = source("ct_scan_gaze/simplified", release, tmp_path)
    assert sum(each["length"].sum() for each in simplified) < 0.8 * sum(map(len, truths))


def test_index_base_and_flip_move_the_gaze_and_a_built_copy_keeps_its_settings(release, tmp_path):
    plain, moved = (
        source("ct_scan_gaze/original", release, tmp_path / "a")[0],
        source("ct_scan_gaze/original", release, tmp_path / "b", index_base=1, flip="y")[0],
    )
    x, y, z, seconds = plain["scanpaths"][0, 0]
    np.testing.assert_allclose(moved["scanpaths"][0, 0], [x - 1, 23 - (y - 1), z - 1, seconds])
    with pytest.raises(InputError, match="was built with index_base=0"):
        source("ct_scan_gaze/original", release, tmp_path / "a", index_base=1)


def test_tfds_load_gives_what_data_source_gives(release, tmp_path):
    pytest.importorskip("tensorflow")
    manual = {"download_config": tfds.download.DownloadConfig(manual_dir=release)}
    for name in ("ct_scan_gaze/simplified", "ct_scan_gaze/simplified:1.0.0"):
        loaded = list(
            tfds.as_numpy(tfds.load(name, split="train[2:5]", data_dir=tmp_path, download_and_prepare_kwargs=manual))
        )
        expected = list(tfds.data_source(name, split="train[2:5]", data_dir=tmp_path))
        assert len(loaded) == 3
        for found, wanted in zip(loaded, expected, strict=True):
            np.testing.assert_equal(
                {key: np.asarray(value).tolist() for key, value in found.items()},
                {key: np.asarray(value).tolist() for key, value in wanted.items()},
            )


def test_a_dataset_builds_and_reads_without_tensorflow(tmp_path):
    script = f"""
from importlib.machinery import PathFinder
find = PathFinder.find_spec
PathFinder.find_spec = lambda name, *rest: None if name == "tensorflow" else find(name, *rest)
import tensorflow_datasets as tfds, tfds_ctscangaze
splits = tfds.data_source("ct_scan_gaze_simulated", data_dir={str(tmp_path)!r}, builder_kwargs=dict(num_recordings=3))
print(splits["test"][0]["volume"].shape[:2])
"""
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == "(64, 64)"


def test_a_shard_for_a_bucket_is_written_locally_and_copied(tmp_path, monkeypatch):
    uploads = {}
    monkeypatch.setattr(
        type(epath.Path("gs://bucket")), "write_bytes", lambda path, content: uploads.update({str(path): content})
    )
    adapter = tfds.core.file_adapters.ADAPTER_FOR_FORMAT[tfds.core.FileFormat.ARRAY_RECORD]
    for path in (tmp_path / "shard", "gs://bucket/shard"):
        adapter.write_examples(epath.Path(path), [(0, b"record")])
    assert uploads == {"gs://bucket/shard": (tmp_path / "shard").read_bytes()}


def test_splits_and_folds_keep_each_recording_on_one_side(release, tmp_path):
    assert np.unique(list(split_recordings(map(str, range(200)), 0).values()), return_counts=True)[1].tolist() == [
        40,
        140,
        20,
    ]
    dataset = open_dataset(DataConfig(dir=str(release)), "data", epath.Path(tmp_path))
    folds = cross_validation_folds(dataset, 5, 0)
    for each in (dataset, *folds):
        sides = [{case.recording for case in side} for side in (each.train, each.validation, each.test)]
        assert [len(side) for side in sides] == [7, 1, 2] and len(set.union(*sides)) == 10
    assert sorted(case.name for fold in folds for case in fold.test) == sorted(case.name for case in dataset.cases)


def edit_record(folder, **changes):
    manifest = json.loads((folder / "mds_report.json").read_text())
    manifest[5] |= changes
    (folder / "mds_report.json").write_text(json.dumps(manifest))


def truncate_a_volume(folder):
    path = sorted((folder / "cts").iterdir())[4]
    path.write_bytes(path.read_bytes()[:2000])


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (
            lambda folder: edit_record(folder, T=[0.2]),
            r"record 6: the lists of 1_1_\d+ differ in length: X has \d+.* T has 1",
        ),
        (lambda folder: edit_record(folder, name="../../elsewhere"), "is a path, and may point outside"),
        (truncate_a_volume, r"nii.gz: the file is truncated"),
        (shutil.rmtree, "does not exist"),
    ],
)
def test_a_damaged_release_is_refused_and_leaves_no_dataset(damage, cause, release, tiny, tmp_path):
    folder = shutil.copytree(release, tmp_path / "data")
    damage(folder)
    assert re.search(
        cause,
        refusal(
            train,
            tmp_path / "run",
            tiny | {"data.dataset": "ct_scan_gaze/original", "data.dir": folder, "system.cache_dir": ""},
        ),
    )
    assert [
        path.name
        for path in (tmp_path / "run").rglob("*")
        if path.is_file() and not path.name.startswith(".") and ".config" not in path.parts
    ] == []


def test_osie_s_split_follows_from_its_test_images(real_data, tmp_path):
    published = json.loads((real_data / "osie/split.json").read_text())
    expected = {name.removesuffix(".jpg"): split for split, names in published.items() for name in names}
    (tmp_path / "split.json").write_text(json.dumps({"test": published["test"]}))
    assert tfds_ctscangaze.osie.read_split(epath.Path(tmp_path / "split.json"), expected) == expected
