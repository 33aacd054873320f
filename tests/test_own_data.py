import dataclasses
import json
import shutil

import numpy as np
import pytest
import tensorflow_datasets as tfds
from dicom_files import write_series
from etils import epath
from helpers import ctsearcher, logged, refusal, refused_command, stored_as, train

from ctsearcher_jax import Volume, load_run, read_scanpaths, read_volume
from ctsearcher_jax.config import DataConfig
from ctsearcher_jax.data.datasets import open_dataset
from ctsearcher_jax.io import write_volume
from ctsearcher_jax.io.manifest import write_manifest
from ctsearcher_jax.io.scanpaths import read_records
from ctsearcher_jax.io.tables import write_table
from tfds_ctscangaze import BUILDERS


def built(folder, name="ct_scan_gaze/simplified"):
    return open_dataset(DataConfig(dataset=name, dir=str(folder)), "data", epath.Path(folder))


def rewrite(folder, change):
    manifest = epath.Path(folder / "mds_report.json")
    write_manifest(manifest, [change(index, record) for index, record in enumerate(read_records(manifest))])


def test_the_release_builds_the_same_zipped_or_not_and_is_not_overwritten_unasked(release, tmp_path):
    download = tmp_path / "download"
    shutil.make_archive(download / "part1", "zip", release, "cts")
    grouped = {"all": json.loads((release / "mds_report.json").read_text())}
    (download / "mds_report.json").write_text(json.dumps(grouped))
    whole = shutil.make_archive(tmp_path / "whole", "zip", release.parent, release.name)
    for index, source in enumerate((release, download, whole)):
        ctsearcher("build", source, "--out", tmp_path / str(index))
    assert len({built(tmp_path / str(index)).digest() for index in range(3)}) == 1 and built(tmp_path / "0").simulated
    assert "--overwrite" in refused_command("build", release, "--out", tmp_path / "0")
    assert "more than a voxel" in refused_command(
        "build", release, "--out", tmp_path / "0", "--overwrite", "--scanpaths", far(release, tmp_path)
    )
    assert built(tmp_path / "0").digest() == built(tmp_path / "1").digest()
    ctsearcher("build", release, "--out", tmp_path / "0", "--overwrite", "--split-seed", 1)
    assert built(tmp_path / "0").digest() != built(tmp_path / "1").digest()


def far(release, folder):
    name = read_scanpaths(release / "mds_report.json")[0].name
    (folder / "far.csv").write_text(f"name,subject,x,y,z,duration_s\n{name},1,900,1,1,0.2\n")
    return folder / "far.csv"


def test_the_published_split_is_a_setting(release, tmp_path):
    folder = shutil.copytree(release, tmp_path / "data")
    assert "the split of" in refused_command("build", folder, "--out", tmp_path / "out", "--split", "published")
    rewrite(folder, lambda index, record: dataclasses.replace(record, split="test" if index < 16 else "train"))
    ctsearcher("build", folder, "--out", tmp_path / "out", "--split", "published")
    dataset = built(tmp_path / "out")
    assert [case.recording for case in dataset.test] == ["0", "1", "2", "3"] and dataset.validation
    assert "recording 3 is on both sides" in ctsearcher("audit", folder)[0]


def test_a_volume_that_two_recordings_share_stays_on_one_side(release, tmp_path):
    folder = shutil.copytree(release, tmp_path / "data")
    record = read_records(release / "mds_report.json")[0]
    original = read_volume(folder / "cts" / f"{record.scanpath.name}.nii.gz")
    copies = []
    for number in range(20, 30):
        write_volume(folder / f"cts/copy{number}.nii", stored_as(original, "RAS"))
        copies.append(dataclasses.replace(record, scanpath=dataclasses.replace(record.scanpath, name=f"copy{number}")))
    write_manifest(epath.Path(folder / "mds_report.json"), read_records(release / "mds_report.json") + copies)
    ctsearcher("build", folder, "--out", tmp_path / "out")
    assert {case.recording for case in built(tmp_path / "out").cases if "copy" in case.name} == {"0"}


def test_scanpaths_survive_conversion_both_ways(release, tmp_path):
    records = read_records(release / "mds_report.json")[:3]
    records.append(dataclasses.replace(records[0], report="=1+1", recording="7", split="test"))  # A second reading.
    write_manifest(epath.Path(tmp_path / "a.json"), records)
    for source, target in (("a.json", "b.csv"), ("b.csv", "c.tsv"), ("c.tsv", "d.json")):
        ctsearcher("convert", tmp_path / source, tmp_path / target)
    assert (tmp_path / "d.json").read_text() == (tmp_path / "a.json").read_text()
    assert "'=1+1" in (tmp_path / "b.csv").read_text()


def test_a_run_is_fine_tuned_on_a_user_s_dicom_and_spreadsheet(tiny_run, tiny, release, tmp_path):
    records = []
    for number, path in enumerate(sorted((release / "cts").iterdir())[:6]):
        hu = read_volume(path).voxels[..., 0].clip(-1024)
        write_series(tmp_path / "scans" / path.name[:-7], hu, 3.0 * np.arange(hu.shape[2]) ** 1.1)
        own = [each for each in read_records(release / "mds_report.json") if each.scanpath.name == path.name[:-7]]
        records += [dataclasses.replace(each, recording=f"P{number // 2}") for each in own]
    write_table(tmp_path / "gaze.csv", records)
    (tmp_path / "gaze.csv").write_text((tmp_path / "gaze.csv").read_text().replace("recording", "Patient ID"))
    ctsearcher("build", tmp_path / "scans", "--scanpaths", tmp_path / "gaze.csv", "--out", tmp_path / "mine")
    example = tfds.data_source("ct_scan_gaze/simplified", split="test", data_dir=tmp_path / "mine")[0]
    assert example["recording"].startswith(b"P") and example["slice_offsets"].any()
    settings = {
        key: value for key, value in tiny.items() if key.startswith(("train", "system", "evaluation", "precision"))
    }
    settings |= {"start_from": tiny_run, "evaluation.protocols": "standard"}
    run = train(tmp_path / "run", settings | {"data.dir": tmp_path / "mine"}, "fine_tune")
    before, after = (np.asarray(load_run(each).model.queries[...]) for each in (tiny_run, run))
    assert 0 < np.abs(after - before).max() < 1e-3 and len(logged(run, "loss")) == 6
    ctsearcher("predict", run, next((tmp_path / "scans").iterdir()), "--out", tmp_path / "out")
    leaky = {"data.dataset": "ct_scan_gaze_simulated/original", "data.num_recordings": 12, "data.split_seed": 4}
    assert "is also in" in refusal(train, tmp_path / "leak", settings | leaky, "fine_tune")


def test_audit_lists_every_problem_in_one_pass(release, tmp_path):
    folder = shutil.copytree(release, tmp_path / "data")
    paths = sorted((folder / "cts").iterdir())
    clean = json.loads(ctsearcher("audit", folder, "--json")[0])
    assert clean["errors"] == clean["warnings"] == []
    truths = read_scanpaths(release / "mds_report.json")
    assert (clean["counts"]["volumes"], clean["counts"]["fixations"]) == (12, sum(map(len, truths)))
    paths[0].unlink()
    paths[1].write_bytes(paths[1].read_bytes()[:2000])
    volume = read_volume(paths[2])
    write_volume(paths[2], Volume(volume.voxels.clip(-160, 200), volume.affine))
    shutil.copy(paths[3], folder / "cts/twin.nii.gz")
    manifest = json.loads((folder / "mds_report.json").read_text())
    manifest[20]["X"][0], manifest[24]["T"] = 99, [0.1]
    manifest.append(manifest[12] | {"name": "twin", "X": [0] * manifest[12]["length"]})
    (folder / "mds_report.json").write_text(json.dumps(manifest))
    assert "4 of the problems" in refused_command("audit", folder, "--out", tmp_path / "audit")
    found = json.loads((tmp_path / "audit/audit.json").read_text())
    for kind, causes in {
        "errors": ("has no volume named 0_1", "truncated", "more than a voxel outside", "record 25: the lists"),
        "warnings": (
            "clipped, to -160 to 200",
            "duplicate volumes",
            "twin: 100% of the fixations lie outside the body",
        ),
    }.items():
        assert [cause for cause in causes if cause not in "\n".join(found[kind])] == []
    assert [(tmp_path / "audit" / name).exists() for name in found["sheets"]] == [True, True]


def test_audit_suggests_a_flip_and_reads_a_built_dataset(release, tmp_path):
    ctsearcher("build", release, "--out", tmp_path, "--flip", "y")
    assert "would if y were flipped" in ctsearcher("audit", tmp_path)[0]


@pytest.mark.parametrize("builder", BUILDERS, ids=lambda builder: builder.name)
def test_every_builder_has_its_citation_licence_and_instructions(builder, tmp_path):
    info = builder(data_dir=tmp_path).info
    assert (
        info.citation
        and info.redistribution_info.license
        and (builder.SIMULATED or builder.MANUAL_DOWNLOAD_INSTRUCTIONS)
    )


def test_score_resamples_patients_where_the_table_names_them(tmp_path):
    rows = [f"{name},1,{x},{x},1,0.2,P" for name, step in (("a", 1), ("b", 3)) for x in range(0, 3 * step, step)]
    (tmp_path / "t.csv").write_text("\n".join(["name,subject,x,y,z,duration_s,patient", *rows]))
    assert (
        "1 recordings"
        in ctsearcher("score", tmp_path / "t.csv", tmp_path / "t.csv", "--shape", "9,9,9", "--metrics", "sed")[0]
    )
