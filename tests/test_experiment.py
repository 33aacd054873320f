import json
import shutil
from pathlib import Path

import nibabel
import numpy as np
import pytest
import safetensors.numpy
import scipy.io
from helpers import ctsearcher, logged, refusal, refused_command, stored_as, train
from PIL import Image

from ctsearcher_jax import Volume, load_run, read_scanpaths, read_volume
from ctsearcher_jax.io import write_volume
from ctsearcher_jax.settings import find_preset, load_config

ROWS = ["model", "shuffled_volume", "uniform", "spatial_prior", "slice_sweep", "other_case", "human"]
ROOT = Path(__file__).parents[1]


def results(workdir):
    return json.loads((workdir / "results.json").read_text())


@pytest.fixture
def ct(release):
    return sorted((release / "cts").iterdir())[0]


def test_a_run_scores_every_row_with_paired_differences_and_readers(tiny_run):
    assert list(results(tiny_run)) == ["standard", "ct-searcher"]
    for rows in results(tiny_run).values():
        assert list(rows) == [
            *ROWS,
            *(f"model_minus_{row}" for row in ROWS[1:]),
            *(f"model_reader_{reader}" for reader in "1234"),
        ]
        assert rows["model_minus_uniform"]["sed"]["mean"] == pytest.approx(
            rows["model"]["sed"]["mean"] - rows["uniform"]["sed"]["mean"]
        )
        assert np.mean([rows[f"model_reader_{reader}"]["sed"]["mean"] for reader in "1234"]) == pytest.approx(
            rows["model"]["sed"]["mean"]
        )
        gains = {row: rows[row]["information_gain_bits"]["mean"] for row in ROWS}
        assert (
            gains["spatial_prior"] == 0 > gains["uniform"]
            and gains["human"] is None
            and gains["model"] != gains["shuffled_volume"]
        )
    for name in ("report.html", "results.md", "results.tex"):
        assert all(word in (tiny_run / name).read_text() for word in ("simulated", "random weights"))
    assert list(logged(tiny_run, "loss")) == [1, 2, 3, 4, 5, 6]


def test_the_latest_and_the_best_checkpoint_are_kept(tiny, tmp_path):
    run = train(
        tmp_path,
        tiny
        | {
            "train.learning_rate": 0.3,
            "train.warmup_share": 0.99,
            "train.validations": 6,
            "system.profile_steps": 1,
            "evaluation.protocols": "standard",
        },
    )
    losses = logged(run, "validation_loss")
    best = min(losses, key=losses.get)
    assert best < 6 and {path.name for path in (run / "checkpoints/train").iterdir()} == {str(best), "6"}
    assert len(list(run.glob("tensorboard/train/plugins/profile/*/*.xplane.pb"))) == 1


def test_score_reproduces_a_run_s_table_from_its_predictions(tiny_run, tmp_path):
    from ctsearcher_jax.data.simulation import simulate_release

    simulate_release(tmp_path, 12)
    scores = json.loads(
        ctsearcher(
            "score", tmp_path / "mds_report.json", tiny_run / "predictions.csv", "--volumes", tmp_path / "cts", "--json"
        )[0]
    )
    for metric, found in scores.items():
        assert found["mean"] == pytest.approx(results(tiny_run)["standard"]["model"][metric]["mean"]), metric


def test_another_run_is_shown_beside_the_model(tiny_run, tiny, tmp_path):
    run = train(shutil.copytree(tiny_run, tmp_path / "run"), tiny | {"evaluation.compare_with": tiny_run})
    assert list(json.loads((run / "behaviour.json").read_text())) == ["readers", "model", "run tiny"]
    assert results(run) == results(tiny_run)


def test_a_finished_run_is_left_alone_and_other_settings_are_refused(tiny_run, tiny):
    stamps = {path: path.stat().st_mtime_ns for path in tiny_run.glob("[!.]*")}
    train(tiny_run, tiny | {"system.microbatch": 2})
    message = refusal(train, tiny_run, tiny | {"model.width": 48, "data.split_seed": 3})
    assert "model.width was 36 and is now 48" in message and "data.split_seed" in message
    assert {path: path.stat().st_mtime_ns for path in tiny_run.glob("[!.]*")} == stamps


@pytest.mark.parametrize(
    ("preset", "overrides", "cause"),
    [
        ("demo", {"train.epohcs": 3}, "no setting config.train.epohcs. Did you mean config.train.epochs?"),
        ("demo", {"trian.epochs": 3}, "Did you mean config.train?"),
        ("demo", {"train.epochs": "many"}, "config.train.epochs is 'many', but must be a whole number"),
        ("demo", {"model.dropout": 2}, "must be from 0 to"),
        ("demo", {"model.duration_loss": "l2"}, "Choose from l1, log_normal"),
        ("demo", {"model.heads": 7}, "multiple of its heads"),
        ("demo", {"encoder.grid": "4,4"}, "must be 3 values"),
        ("demo", {"data.dir": "."}, "is simulated and would not read it"),
        ("demo", {"system.microbatch": 3}, "must be a multiple"),
        ("demo", {"encoder.weights": "absent.pt"}, "absent.pt: there is no such weights file"),
        ("ct_searcher", {}, "--config.data.dir=FOLDER"),
        ("ct_searcher", {"data.dir": "nowhere"}, "the folder nowhere does not exist"),
        ("dmeo", {}, "neither a file nor a shipped preset"),
    ],
)
def test_a_bad_config_is_refused_before_anything_is_written(preset, overrides, cause, tmp_path):
    assert cause in refusal(train, tmp_path / "run", overrides, preset)
    assert not (tmp_path / "run").exists()


def test_a_typo_in_a_preset_and_missing_pretraining_data_are_named(release, tmp_path):
    (tmp_path / "mine.py").write_text(find_preset("demo").read_text().replace('"dropout"', '"dropuot"'))
    assert "dropuot" in refusal(train, tmp_path / "run", {}, str(tmp_path / "mine.py"))
    assert "--config.pretrain.steps=0" in refusal(train, tmp_path / "run", {"data.dir": release}, "ct_searcher")


def test_every_preset_loads_and_ct_searcher_has_the_papers_sizes():
    presets = {
        path.stem: load_config(path.stem)
        for path in find_preset("demo").parent.glob("[!_]*.py")
        if path.stem not in ("fine_tune", "tables", "ablations")
    }
    paper = presets["ct_searcher"]
    assert (paper.model.width, paper.model.encoder_layers, paper.model.heads, paper.model.max_fixations) == (
        768,
        6,
        8,
        400,
    )
    assert (paper.pretrain.steps, paper.pretrain.batch_size, paper.train.epochs, paper.encoder.grid) == (
        50_000,
        8,
        20,
        (16, 16, 16),
    )


def test_cross_validation_shares_pretraining_tests_each_volume_once_and_resumes_by_fold(tiny, release, tmp_path):
    settings = tiny | {
        "evaluation.folds": 3,
        "evaluation.protocols": "standard",
        "pretrain.steps": 2,
        "pretrain.batch_size": 4,
        "pretrain.data.dir": release,
        "pretrain.data.dataset": "ct_scan_gaze/original",
    }
    run = train(tmp_path / "cv", settings)
    expected = results(run)
    assert (
        expected["standard"]["model"]["sed"]["n"] == 15 * 4 and len(read_scanpaths(run / "predictions.csv")) == 15 * 2
    )
    assert [path.name for path in (run / "checkpoints").iterdir()] == ["pretrain"]
    stamp = (run / "fold_0/scores.json").stat().st_mtime_ns
    shutil.rmtree(run / "fold_2")
    (run / "results.json").unlink()
    assert results(train(run, settings)) == expected and (run / "fold_0/scores.json").stat().st_mtime_ns == stamp


def test_a_trainable_encoder_changes_and_a_frozen_one_does_not(tiny, tiny_run, tmp_path):
    from ctsearcher_jax.encoders import load_encoder
    from ctsearcher_jax.models.state import arrays_of

    trained = load_run(
        train(tmp_path, tiny | {"encoder.trainable": True, "train.steps": 2, "evaluation.protocols": "standard"})
    ).encoder
    start = arrays_of(load_encoder(trained.config, np.float32))
    np.testing.assert_equal(arrays_of(load_run(tiny_run).encoder), start)
    assert all(np.abs(array - start[name]).max() > 1e-4 for name, array in arrays_of(trained).items())


def test_a_loss_that_is_not_finite_stops_the_run_and_keeps_the_last_good_checkpoint(tiny, tmp_path, monkeypatch):
    from ctsearcher_jax.data.pipeline import Batcher

    training = Batcher.training

    def poisoned(*arguments):
        for step, batch in enumerate(training(*arguments), start=1):
            batch.inputs["features"][0] *= np.nan if step == 5 else 1
            yield batch

    monkeypatch.setattr(Batcher, "training", poisoned)
    assert "nan at step 5 of train. The checkpoint of step 3 is kept" in refusal(train, tmp_path, tiny)
    assert [path.name for path in (tmp_path / "checkpoints/train").iterdir()] == ["3"]


def test_predict_writes_a_table_a_heatmap_and_a_page(tiny_run, ct, tmp_path):
    ct = shutil.copy(ct, tmp_path / "<script>.nii.gz")
    ctsearcher("predict", tiny_run, ct, "--out", tmp_path / "out", "--samples", 3, "--seed", 4)
    table, page = tmp_path / "out/<script>.csv", (tmp_path / "out/<script>.html").read_text()
    assert table.read_text().startswith("name,subject,x,y,z,duration_s,x_mm,y_mm,z_mm,simulated\n")
    for written, drawn in zip(read_scanpaths(table), load_run(tiny_run).predict(ct, samples=3, seed=4), strict=True):
        np.testing.assert_array_equal(written.fixations, drawn.fixations)
    heatmap, volume = nibabel.load(tmp_path / "out/<script>_heatmap.nii.gz"), nibabel.load(ct)
    assert (
        heatmap.shape == volume.shape
        and np.array_equal(heatmap.affine, volume.affine)
        and heatmap.get_fdata().max() == 1
    )
    assert "<script>" not in page and "&lt;script&gt;" in page and "simulated" in page
    assert "would overwrite" in refused_command("predict", tiny_run, ct, "--out", tmp_path / "out")


def test_storage_changes_no_prediction_in_millimetres(tiny_run, ct, tmp_path):
    volume = read_volume(ct)
    for codes in ("RAS", "SLA", "PIR"):
        write_volume(tmp_path / f"{codes}.nii", stored_as(volume, codes), np.int16)
    ctsearcher("predict", tiny_run, *tmp_path.glob("*.nii"), "--out", tmp_path)
    tables = [np.loadtxt(path, delimiter=",", skiprows=1, usecols=(5, 6, 7, 8)) for path in tmp_path.glob("*.csv")]
    heatmaps = [read_volume(path).to_ras().voxels for path in tmp_path.glob("*_heatmap.nii.gz")]
    for other in (1, 2):
        np.testing.assert_allclose(tables[other], tables[0], atol=1e-3)
        np.testing.assert_allclose(heatmaps[other], heatmaps[0], atol=4e-5)


def test_the_heatmap_peaks_at_the_gaze():
    from ctsearcher_jax import Scanpath
    from ctsearcher_jax.viz.heatmap import heatmap

    geometry = stored_as(Volume(np.zeros((200, 60, 31)), np.eye(4)), "ILP").geometry
    voxels = heatmap([Scanpath([[7, 150, 20, 0.2]], geometry)]).voxels[..., 0]
    assert np.abs(np.subtract(np.unravel_index(voxels.argmax(), voxels.shape), (7, 150, 20))).max() <= 1


def test_predict_works_on_real_cts_and_refuses_one_that_is_not_in_hounsfield_units(tiny_run, real_data, tmp_path):
    scans = [
        path
        for path in real_data.glob("ct-*/*.nii.gz")
        if not any(word in path.name for word in ("labels", "mask", "AVM"))
    ]
    ctsearcher("predict", tiny_run, *scans, "--out", tmp_path)
    angiogram = "predict", tiny_run, real_data / "ct-scaled-uint8/CT_AVM.nii.gz", "--out", tmp_path
    assert "--any-intensities" in refused_command(*angiogram) and not list(tmp_path.glob("CT_AVM*"))
    ctsearcher(*angiogram, "--any-intensities")
    assert len(list(tmp_path.iterdir())) == 15


def test_a_run_with_a_missing_tensor_or_a_later_format_is_refused(tiny_run, ct, tmp_path):
    folder = shutil.copytree(tiny_run / "model", tmp_path / "model")
    tensors = safetensors.numpy.load_file(folder / "weights.safetensors")
    del tensors["model.queries"]
    safetensors.numpy.save_file(tensors, folder / "weights.safetensors")
    assert "missing tensors: model.queries" in refused_command("predict", folder, ct, "--out", tmp_path / "out")
    (folder / "model.json").write_text('{"format": 2}')
    assert "upgrade" in refused_command("predict", folder, ct, "--out", tmp_path / "out")


def test_images_train_with_reinforcement_and_predict(ct, rng, tmp_path):
    (tmp_path / "stimuli").mkdir()
    (tmp_path / "eye").mkdir()
    images = []
    for number in range(6):
        Image.fromarray(rng.integers(0, 255, (48, 64, 3), np.uint8)).save(tmp_path / f"stimuli/{number}.jpg")
        subjects = [
            {"fix_x": rng.uniform(1, 64, 5), "fix_y": rng.uniform(1, 48, 5), "fix_duration": rng.integers(90, 400, 5)}
            for _ in range(2)
        ]
        images.append({"img": f"{number}.jpg", "subjects": subjects})
    scipy.io.savemat(tmp_path / "eye/fixations.mat", {"fixations": images})
    (tmp_path / "split.json").write_text('{"test": ["0.jpg", "1.jpg"]}')
    settings = {
        "data.dir": tmp_path,
        "encoder.weights": "random",
        "encoder.input_shape": "56,42,1",
        "encoder.grid": "4,3,1",
        "encoder.layers": "1",
    }
    settings |= {
        "model.width": 12,
        "model.encoder_layers": 0,
        "model.recurrent_layers": 1,
        "model.reader_embedding": True,
        "evaluation.seeds": 2,
    }
    settings |= {
        f"{stage}.{key}": 2 for stage in ("train", "reinforce") for key in ("steps", "batch_size", "validations")
    }
    run = train(tmp_path / "run", settings, "osie_ar")
    rows = results(run)["gazexplain"]
    assert rows["model"]["information_gain_bits"]["mean"] != rows["model_likelihood"]["information_gain_bits"]["mean"]
    assert (rows["model"]["information_gain_bits"]["n"], rows["model"]["ss"]["n"], rows["model"]["cc"]["n"]) == (
        20,
        4,
        2,
    )
    ctsearcher("predict", run, tmp_path / "stimuli/0.jpg", "--out", tmp_path / "out", "--reader", "1")
    assert all((each.positions_vox <= (63.5, 47.5, 0)).all() for each in read_scanpaths(tmp_path / "out/0.csv"))
    assert "takes images" in refused_command("predict", run, ct, "--out", tmp_path / "out")


def test_an_export_is_small_and_loads_from_a_folder_or_the_hub(tiny_run, ct, tmp_path, monkeypatch):
    import huggingface_hub

    monkeypatch.chdir(tmp_path)
    ctsearcher("export", tiny_run, "--out", "exported")
    assert {path.name for path in tmp_path.glob("exported/*")} == {"README.md", "model.json", "weights.safetensors"}
    assert "would overwrite" in refused_command("export", tiny_run, "--out", "exported")
    asked = []
    monkeypatch.setattr(huggingface_hub, "snapshot_download", lambda name, **_: asked.append(name) or "exported")
    expected, *others = (load_run(each).predict(ct)[0].fixations for each in (tiny_run, "exported", "lab/model"))
    assert all(np.array_equal(each, expected) for each in others)
    assert "not the workdir" in refused_command("predict", "runs/typo", ct, "--out", "out") and asked == ["lab/model"]
