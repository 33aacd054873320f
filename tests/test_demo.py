"""What the demo must achieve. CI runs `make demo` first."""

import json
import os
from pathlib import Path

import pytest


@pytest.fixture
def demo():
    if "CTSEARCHER_TEST_DEMO" not in os.environ:
        pytest.skip("run `make demo`, and set CTSEARCHER_TEST_DEMO=runs/demo")
    return Path(os.environ["CTSEARCHER_TEST_DEMO"])


def test_the_model_uses_the_image(demo):
    rows = json.loads((demo / "results.json").read_text())["standard"]
    model, shuffled = (rows[name]["information_gain_bits"]["ci95"] for name in ("model", "shuffled_volume"))
    assert model[0] > max(shuffled[1], 0)


def test_sampled_paths_are_as_long_as_the_readers(demo):
    measures = json.loads((demo / "behaviour.json").read_text())
    assert measures["model"]["fixations"]["mean"] == pytest.approx(measures["readers"]["fixations"]["mean"], rel=0.15)
