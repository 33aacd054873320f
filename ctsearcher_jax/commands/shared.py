"""What several commands do with their options."""

import collections
from collections.abc import Sequence

from etils.epath import Path

from ctsearcher_jax import files
from ctsearcher_jax.errors import InputError
from ctsearcher_jax.io import read_geometry
from ctsearcher_jax.io.volumes import name_of


def plan_outputs(volumes: Sequence[str], out: str, endings: Sequence[str], overwrite: bool) -> dict[Path, list[Path]]:
    """Each input's output files. Every header and name is checked before any work starts."""
    inputs = [Path(volume) for volume in volumes]
    for path in inputs:
        read_geometry(path)
    plan = {path: [Path(out) / (name_of(path) + ending) for ending in endings] for path in inputs}
    outputs = [output for path in inputs for output in plan[path]]
    if repeated := [output for output, count in collections.Counter(outputs).items() if count > 1]:
        raise InputError(f"two inputs would both write {repeated[0]}. Give them separate --out folders.")
    if not overwrite:
        files.refuse_existing(outputs)
    return plan
