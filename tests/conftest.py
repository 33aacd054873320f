import os

# Keeps JAX and Google's libraries from looking for cloud machines. Subprocesses inherit it.
os.environ.setdefault("JAX_PLATFORMS", "cpu")
# Most tests spend their time compiling small programs.
os.environ.setdefault("XLA_FLAGS", "--xla_backend_optimization_level=1 --xla_llvm_disable_expensive_passes=true")
os.environ.update(TPU_SKIP_MDS_QUERY="1", NO_GCE_CHECK="true", TF_CPP_MIN_LOG_LEVEL="2")

from pathlib import Path

import numpy as np
import pytest
from helpers import TINY, train
from jaxtyping import install_import_hook

# Enforces the annotations, array shapes included. An int may stand for a float.
install_import_hook(
    [f"ctsearcher_jax.{package}" for package in ("models", "encoders", "metrics")],
    "beartype.beartype(conf=beartype.BeartypeConf(is_pep484_tower=True))",
)


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture(scope="session")
def real_data():
    if "CTSEARCHER_TEST_DATA" not in os.environ:
        pytest.skip("set CTSEARCHER_TEST_DATA to a folder of real CTs and OSIE (see CONTRIBUTING.md)")
    return Path(os.environ["CTSEARCHER_TEST_DATA"])


@pytest.fixture(scope="session")
def tiny(tmp_path_factory):
    """Overrides that shrink the demo, with one cache for the session."""
    return TINY | {"system.cache_dir": tmp_path_factory.mktemp("cache")}


@pytest.fixture(scope="session")
def tiny_run(tiny, tmp_path_factory):
    return train(tmp_path_factory.mktemp("runs") / "tiny", tiny)


@pytest.fixture(scope="session")
def release(tmp_path_factory):
    """Simulated files in the layout of the CT-ScanGaze release. Copy it before changing it."""
    from ctsearcher_jax.data.simulation import simulate_release

    folder = tmp_path_factory.mktemp("release")
    simulate_release(folder, num_recordings=10, width=24, seed=5)
    return folder
