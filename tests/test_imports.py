import subprocess
import sys

import pytest


@pytest.mark.parametrize(
    ("modules", "unwanted"),
    [
        ("ctsearcher_jax.cli, ctsearcher_jax.main", "jax numpy"),
        (
            "ctsearcher_jax.metrics, ctsearcher_jax.models, ctsearcher_jax.encoders, "
            "ctsearcher_jax.training.step, ctsearcher_jax.training.run",
            "tensorflow tensorflow_datasets grain torch",
        ),
    ],
)
def test_heavy_packages_are_not_imported_early(modules, unwanted):
    loaded = subprocess.check_output(
        [sys.executable, "-c", f"import sys, {modules}; print(*sys.modules)"], text=True
    ).split()
    assert not set(loaded) & set(unwanted.split())


def test_ctrl_c_in_a_finaliser_still_stops_a_command():
    script = """
import signal, time
signal.signal(signal.SIGINT, signal.default_int_handler)  # A background job ignores it.
from ctsearcher_jax import errors
class Interrupted:
    def __del__(self): raise KeyboardInterrupt
errors.quieten_libraries()
with errors.command_line():
    Interrupted()
    [time.sleep(0.01) for _ in range(500)]
"""
    stopped = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert (stopped.returncode, stopped.stderr) == (130, "interrupted\n")
