import json
import re
from pathlib import Path

import pytest
from helpers import arguments, ctsearcher, refusal, train

from ctsearcher_jax import Geometry, Scanpath, read_scanpaths
from ctsearcher_jax.evaluation.comparisons import comparison_table, simplification_tables
from ctsearcher_jax.main import main
from ctsearcher_jax.settings import load_sweep

ROOT = Path(__file__).parents[1]


def test_the_tables_sweep_trains_every_model_on_one_cache_and_resumes(release, tmp_path):
    settings = {"data.num_recordings": 6, "evaluation.folds": 0, "train.steps": 1, "model.max_fixations": 8}
    settings |= {
        "encoder.input_shape": "16,16,16",
        "encoder.window": 16,
        "encoder.feature_size": 4,
        "encoder.grid": "2,2,2",
    }
    settings |= {"hat.encoder.fine_grid": "4,4,4", "hat.model.encoder_layers": 0, "precision": "float32"}
    settings |= {"gazeformer_isp.reinforce.steps": 1, "gazeformer_isp.reinforce.first_group": "1,3"}
    settings |= {f"{name}.model.encoder_layers": 0 for name in ("gazeformer", "gazeformer_isp", "ct_searcher")}
    command = [*arguments(tmp_path, settings, "tables"), "--config.smoke"]
    main(command)
    tables, results = (tmp_path / "results.md").read_text(), json.loads((tmp_path / "results.json").read_text())
    assert (
        all(word in tables for word in ("Table 4", "PathGAN", "Reader 3", "simulated", "train.steps=1"))
        and "published" not in tables
    )
    assert results["hat"]["model"]["scanmatch_duration"]["n"] == 0 < results["hat"]["model"]["scanmatch"]["n"]
    assert len(list(tmp_path.glob("cache/features/*"))) == 1
    stamps = {path: path.stat().st_mtime_ns for path in tmp_path.glob("*/scores.json")}
    main(command)
    assert len(stamps) == 5 and stamps == {path: path.stat().st_mtime_ns for path in stamps}
    for name in results:
        ctsearcher(
            "predict",
            tmp_path / name,
            next((release / "cts").iterdir()),
            "--out",
            tmp_path / name / "out",
            "--samples",
            2,
        )
        assert len(read_scanpaths(tmp_path / name / "out")) == 2


@pytest.mark.parametrize("smoke", ["True", "False"])
def test_the_ablations_differ_in_what_they_say_and_an_override_cannot_undo_that(smoke):
    _, configs = load_sweep("ablations", {"smoke": smoke, "pretrain.steps": "7", "both.seed": "3"})
    found = [
        (each.pretrain.steps, each.model.positional_encoding, each.encoder.name, each.seed) for each in configs.values()
    ]
    swin = "swin_unetr"
    assert found == [
        (0, False, swin, 0),
        (0, True, swin, 0),
        (7, False, swin, 0),
        (7, True, swin, 3),
        (7, True, "ct_vit", 0),
    ]


def test_the_full_tables_have_the_published_sizes_and_stop_at_once_without_data(tmp_path):
    configs = load_sweep("tables", {})[1]
    assert [(each.model.width, each.evaluation.folds) for each in configs.values()] == [
        (1000, 5),
        (384, 5),
        (512, 5),
        (768, 5),
        (768, 5),
    ]
    assert "--config.data.dir" in refusal(train, tmp_path / "run", {}, "tables") and not (tmp_path / "run").exists()


def test_published_figures_stand_under_ours_for_the_real_data():
    sweep = load_sweep("ablations", {})[0]
    results = {name: {"model": {"sed": {"mean": 200.0, "ci95": None, "n": 1}}} for name in sweep.runs}
    assert comparison_table(sweep.tables[1], results, True).rows[:2] == [
        ["CT-ViT", "-", "-", "200.0", "-"],
        ["CT-ViT, as published", "0.1287", "0.6934", "193", "3.665"],
    ]
    line = Scanpath([[x, 5, 5, 0.1] for x in range(0, 50, 5)], Geometry((60, 60, 60)), "a")
    counts = simplification_tables(sweep.tables[2], [line], 0.3, "ct-searcher", True)[0].rows
    assert counts == [["ours", "10", "2", "80.0%"], ["as published", "2,234,920", "954,311", "57.3%"]]


def test_the_trainer_and_the_evaluator_name_no_model():
    names = re.compile(r"searcher(?!_jax|-jax| xray)|pathgan|gazeformer|\bhat\b", re.IGNORECASE)
    paths = [*ROOT.glob("ctsearcher_jax/training/*.py"), *ROOT.glob("ctsearcher_jax/evaluation/*.py")]
    assert len(paths) > 10 and [path.name for path in paths if names.search(path.read_text())] == []


def test_the_docs_new_model_trains_and_predicts(tiny, release, tmp_path):
    example = re.search(r"```python\n(.*?)```", (ROOT / "docs/new-model.md").read_text(), re.DOTALL)[1]
    assert len(example.splitlines()) < 60
    (tmp_path / "spotlight.py").write_text(example)
    settings = {key: value for key, value in tiny.items() if not key.startswith("model.")} | {"train.steps": 60}
    run = train(tmp_path / "run", settings | {"evaluation.protocols": "standard"}, str(tmp_path / "spotlight.py"))
    assert json.loads((run / "results.json").read_text())["standard"]["model_minus_uniform"]["nss"]["mean"] > 0
    ct = next((release / "cts").iterdir())
    ctsearcher("predict", run, ct, "--out", tmp_path / "out", "--model-file", tmp_path / "spotlight.py")
    assert len(read_scanpaths(tmp_path / "out")) == 10
