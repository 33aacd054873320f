"""Predict and score where radiologists look in a CT volume."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from ctsearcher_jax.errors import InputError
    from ctsearcher_jax.io import read_scanpaths, read_volume
    from ctsearcher_jax.scanpath import Scanpath
    from ctsearcher_jax.training.run import load_run
    from ctsearcher_jax.volume import Geometry, Volume

__all__ = ["Geometry", "InputError", "Scanpath", "Volume", "load_run", "read_scanpaths", "read_volume"]

# Imported on first use, so that `ctsearcher --help` does not wait for JAX.
_MODULE_OF = {
    "Geometry": "volume",
    "InputError": "errors",
    "Scanpath": "scanpath",
    "Volume": "volume",
    "load_run": "training.run",
    "read_scanpaths": "io",
    "read_volume": "io",
}


def __getattr__(name: str) -> Any:
    if name not in _MODULE_OF:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(f"{__name__}.{_MODULE_OF[name]}"), name)
