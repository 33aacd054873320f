"""`ctsearcher behaviour`."""

import json as json_module
from collections.abc import Sequence

from etils.epath import Path

from ctsearcher_jax import files
from ctsearcher_jax.config import BehaviourSettings
from ctsearcher_jax.errors import InputError, located
from ctsearcher_jax.evaluation.behaviour import distributions, measure_groups
from ctsearcher_jax.evaluation.tables import Table
from ctsearcher_jax.evaluation.user_files import placed, space_of
from ctsearcher_jax.io import VolumeFolder
from ctsearcher_jax.io.records import recordings_in
from ctsearcher_jax.io.scanpaths import read_records
from ctsearcher_jax.io.sheets import write_csv
from ctsearcher_jax.metrics.behaviour import Mask


def run(
    scanpaths: Sequence[str],
    volumes: str | None,
    shape: Sequence[int] | None,
    spacing: Sequence[float] | None,
    masks: str | None,
    radius_mm: float,
    run_shares: tuple[float, float],
    csv: str | None,
    json: bool,
    any_intensities: bool,
    overwrite: bool,
) -> None:
    if csv and not overwrite:
        files.refuse_existing([Path(csv)])
    if not run_shares[0] <= run_shares[1] <= 1:
        raise InputError("--run-shares are two rising shares of 1, such as 0.25,0.5")
    settings, space = BehaviourSettings(radius_mm, run_shares), space_of(volumes, shape, spacing)
    if masks and not isinstance(space, VolumeFolder):
        raise InputError("--masks needs --volumes, to place the gaze on them")
    mask_folder = VolumeFolder(masks) if masks else None
    records = {path: read_records(path) for path in scanpaths}
    groups = {path: placed([record.scanpath for record in each], space, path) for path, each in records.items()}
    recording_of = recordings_in(record for each in records.values() for record in each)

    def mask_of(name: str) -> Mask | None:
        if not isinstance(space, VolumeFolder) or space.geometry(name).affine is None:
            return None
        if mask_folder is None:
            volume = space.read(name)
            with located(name):
                volume.check_intensities(any_intensities)
            return Mask.of_body(volume)
        if not mask_folder.geometry(name).ras.matches(space.geometry(name).ras):
            raise InputError(
                f"the mask {name} is on {mask_folder.geometry(name)}, not on its volume's {space.geometry(name)}"
            )
        return Mask.above(mask_folder.read(name), 0)

    tables = measure_groups(groups, mask_of, recording_of, settings)
    if csv:
        rows = (
            [path, *row]
            for path, table in tables.items()
            for row in zip(table.names, table.subjects, *map(list, table.values.values()), strict=True)
        )
        write_csv(csv, ["file", "name", "subject", *tables[scanpaths[0]].values], rows)
    estimates = {path: table.estimates() for path, table in tables.items()}
    percentiles = {path: distributions(group) for path, group in groups.items()}
    if json:
        print(
            json_module.dumps({path: estimates[path] | {"percentiles": percentiles[path]} for path in groups}, indent=1)
        )
        return
    unit = "millimetres" if groups[scanpaths[0]][0].grid.affine is not None else "voxels"
    print(
        Table.of(
            f"Means per scanpath, with 95% bootstrap intervals over recordings. Amplitudes are {unit}.",
            estimates,
            "measure",
        ).markdown()
    )
    spreads = [(f"{measure}, {path}", spread) for path, each in percentiles.items() for measure, spread in each.items()]
    cells = [
        [label, *("-" if value is None else f"{value:.4g}" for value in spread.values())] for label, spread in spreads
    ]
    print(Table("Percentiles over all saccades and fixations.", ["measure", *spreads[0][1]], cells).markdown())
