import os

import numpy as np
import processes
import pytest
from helpers import refusal, train

HOSTS = int(os.environ.get("CTSEARCHER_TEST_HOSTS", "2"))


@pytest.fixture(scope="module")
def settings(tiny):
    # Each host's share of the 3 test volumes and 1 validation volume differs.
    return tiny | {
        "data.num_recordings": 13,
        "train.steps": 60,
        "train.validations": 6,
        "train.learning_rate": 3e-4,
        "evaluation.protocols": "standard",
    }


@pytest.fixture(scope="module")
def unbroken(settings, tmp_path_factory):
    return train(tmp_path_factory.mktemp("unbroken"), settings)


def test_several_hosts_train_and_evaluate_as_one_does_and_each_resumes_the_other(
    settings, unbroken, tmp_path
):
    run, pod = tmp_path / "run", settings | {"system.fsdp": 2, "system.cache_dir": ""}
    processes.stop_after_a_checkpoint(run, pod, HOSTS)
    saved = set(run.glob("checkpoints/train/*"))
    with processes.started(run, settings) as alone:
        processes.wait_for(lambda: set(run.glob("checkpoints/train/*")) - saved, alone)
        alone[0].terminate()
        processes.finish(run, alone, 143)
    assert not (run / "checkpoints/train/60").exists()
    processes.run_to_the_end(run, pod, HOSTS)
    processes.assert_same_training(run, unbroken)
    assert (
        len({line.split(",")[0] for line in (run / "predictions.csv").read_text().splitlines()[1:]}) % HOSTS
    )
    np.testing.assert_allclose(processes.means(run), processes.means(unbroken), atol=1e-4)


def test_a_run_killed_while_building_and_while_saving_ends_bit_identical(settings, unbroken, tmp_path):
    run, own_cache = tmp_path / "run", settings | {"system.cache_dir": ""}
    for moment in ("cache/datasets/*/*/*/incomplete*", "checkpoints/train/30*"):
        with processes.started(run, own_cache) as started:
            processes.wait_for(lambda moment=moment: any(run.glob(moment)), started)
    train(run, own_cache)
    for name in ("model/weights.safetensors", "predictions.csv", "results.json"):
        assert (run / name).read_bytes() == (unbroken / name).read_bytes(), name


def test_a_second_run_on_a_workdir_is_turned_away(settings, tmp_path):
    run = tmp_path / "run"
    with processes.started(run, settings | {"train.steps": 100_000}) as first:
        processes.wait_for((run / "run.json").exists, first)
        assert "another run is using" in refusal(train, run, settings | {"train.steps": 100_000})
