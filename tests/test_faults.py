import contextlib
import functools
import os
import time

import numpy as np
import processes
import pytest
from helpers import refusal, train

HOSTS = int(os.environ.get("CTSEARCHER_TEST_HOSTS", "2"))
KILLS = int(os.environ.get("CTSEARCHER_TEST_KILLS", "4"))


def shows_new(run, pattern, before):
    with contextlib.suppress(FileNotFoundError):  # Temporary names come and go.
        return {(path, path.stat().st_mtime_ns) for path in run.glob(pattern)} - before


@pytest.fixture(scope="module")
def settings(tiny):
    # Each host's share of the 3 test volumes and 1 validation volume differs.
    return tiny | {
        "data.num_recordings": 13,
        "train.steps": 120,
        "train.validations": 20,
        "train.learning_rate": 3e-4,
        "evaluation.protocols": "standard",
    }


@pytest.fixture(scope="module")
def unbroken(settings, tmp_path_factory):
    return train(tmp_path_factory.mktemp("unbroken"), settings)


def test_several_hosts_train_and_evaluate_as_one_does_and_each_resumes_the_other(settings, unbroken, tmp_path):
    run, pod = tmp_path / "run", settings | {"system.fsdp": 2, "system.cache_dir": ""}
    processes.stop_after_a_checkpoint(run, pod, HOSTS)
    saved = set(run.glob("checkpoints/train/*"))
    with processes.started(run, settings) as alone:
        processes.wait_for(lambda: set(run.glob("checkpoints/train/*")) - saved, alone)
        alone[0].terminate()
        processes.finish(run, alone, 143)
    assert not (run / "checkpoints/train/120").exists()
    processes.run_to_the_end(run, pod, HOSTS)
    processes.assert_same_training(run, unbroken)
    assert len({line.split(",")[0] for line in (run / "predictions.csv").read_text().splitlines()[1:]}) % HOSTS
    np.testing.assert_allclose(processes.means(run), processes.means(unbroken), atol=1e-4)


def assert_identical(run, unbroken):
    for name in ("model/weights.safetensors", "predictions.csv", "results.json"):
        assert (run / name).read_bytes() == (unbroken / name).read_bytes(), name


def test_a_run_killed_at_random_moments_ends_bit_identical(settings, unbroken, tmp_path):
    """Each kill comes a random time after the run shows new work of one kind."""
    run, own_cache, rng = tmp_path / "run", settings | {"system.cache_dir": ""}, np.random.default_rng(0)
    moments = [
        ("cache/datasets/*/*/*/incomplete*", 0.15),
        ("cache/features/*/*.npy", 0.002),
        ("checkpoints/train/*tmp*", 0.02),
        ("checkpoints/train/*", 0.15),
    ]
    for pattern, seconds in (moment for moment in moments for _ in range(KILLS // len(moments))):
        before = {(path, path.stat().st_mtime_ns) for path in run.glob(pattern)}
        with processes.started(run, own_cache) as started:
            processes.wait_for(functools.partial(shows_new, run, pattern, before), started)
            time.sleep(rng.uniform(0, seconds))
    assert not (run / "results.json").exists()
    assert_identical(train(run, own_cache), unbroken)


def test_a_disk_that_takes_no_more_gives_a_clear_error_and_loses_nothing(settings, unbroken, tmp_path):
    resource, run = pytest.importorskip("resource"), tmp_path / "run"
    if not hasattr(resource, "prlimit"):
        pytest.skip("limiting another process's file sizes needs Linux")
    with processes.started(run, settings) as started:
        processes.wait_for((run / "checkpoints/train/12").exists, started)
        resource.prlimit(started[0].pid, resource.RLIMIT_FSIZE, (20_000, 20_000))
        processes.finish(run, started, 2)
    log = (tmp_path / "run.0.log").read_text()
    assert "error: could not write" in log and "Traceback" not in log
    assert_identical(train(run, settings), unbroken)


def test_a_second_run_on_a_workdir_is_turned_away(settings, tmp_path):
    run = tmp_path / "run"
    with processes.started(run, settings | {"train.steps": 100_000}) as first:
        processes.wait_for((run / "run.json").exists, first)
        assert "another run is using" in refusal(train, run, settings | {"train.steps": 100_000})
