"""`ctsearcher audit`."""

import json as json_module
from collections.abc import Sequence
from typing import Any

from etils.epath import Path
from tqdm import tqdm

from ctsearcher_jax import errors, files
from ctsearcher_jax.config import DataConfig
from ctsearcher_jax.data.audit import Audit, counts
from ctsearcher_jax.data.built import built_names
from ctsearcher_jax.data.sources import Source, release_sources
from ctsearcher_jax.evaluation.tables import Table
from ctsearcher_jax.io.locations import location
from ctsearcher_jax.io.release import Release
from ctsearcher_jax.metrics import simplify
from ctsearcher_jax.scanpath import Scanpath
from ctsearcher_jax.viz import contact_sheets
from ctsearcher_jax.volume import Volume

_VOLUMES_PER_SHEET = 8


def _sources(config: DataConfig) -> list[Source]:
    if not (names := built_names(Path(config.dir).expanduser())):
        return release_sources(Release.find(location(config.dir), config.scanpaths), config)
    from ctsearcher_jax.data.datasets import built_sources  # TFDS is slow to import.

    return built_sources(DataConfig(dataset=names[0], dir=config.dir))


def run(source: str, out: str | None, json: bool, overwrite: bool, **settings: Any) -> None:
    config = DataConfig(dir=source, **{name: value for name, value in settings.items() if value})
    if out and not overwrite:
        files.refuse_existing([Path(out) / "audit.json"])
    with errors.collecting() as problems:
        try:
            sources = _sources(config)
        except errors.InputError as error:
            if not problems:
                raise
            sources, problems = [], [*problems, str(error)]
    audit, strips, sheets = Audit(problems), [], []

    def write_sheet() -> None:
        sheets.append(f"sheet_{len(sheets) + 1:03}.jpg")
        files.write_bytes(Path(out or "") / sheets[-1], contact_sheets.sheet(strips))
        strips.clear()

    def show(volume: Volume, scanpaths: Sequence[Scanpath]) -> None:
        if out:
            strips.append(contact_sheets.strip(volume, scanpaths))
        if len(strips) == _VOLUMES_PER_SHEET:
            write_sheet()

    audit.check(tqdm(sources, "Reading", unit="volume"), show)  # pyright: ignore[reportArgumentType]
    if strips:
        write_sheet()
    figures = counts(sources, [simplify(scanpath) for each in sources for scanpath in each.scanpaths])
    content = {"counts": figures, **vars(audit), "sheets": sheets}
    if out:
        files.write_json(Path(out) / "audit.json", content)
    if json:
        print(json_module.dumps(content, indent=1))
    else:
        caption = f"{source}{', simulated' * any(each.simulated for each in sources)}"
        print(Table(caption, ["count", ""], [[name, f"{value:,}"] for name, value in figures.items()]).markdown())
        lines = [f"error: {each}" for each in audit.errors] + [f"warning: {each}" for each in audit.warnings]
        print("\n".join(lines) or "No problem was found.")
        print(f"Check the gaze on the contact sheets in {out}." if out else "For contact sheets, pass --out DIR.")
    if audit.errors:
        raise errors.InputError(f"{len(audit.errors)} of the problems would stop a build")
