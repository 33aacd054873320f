"""Runs a sweep: each of its experiments in a folder of its own, on one cache, and then its tables."""

import dataclasses
import logging
from collections.abc import Mapping

import jax
from etils.epath import Path

from ctsearcher_jax import files, hosts
from ctsearcher_jax.config import Config, DataConfig
from ctsearcher_jax.data.built import built_names
from ctsearcher_jax.data.datasets import open_dataset
from ctsearcher_jax.data.sources import release_sources
from ctsearcher_jax.errors import InputError, located
from ctsearcher_jax.evaluation.comparisons import comparison_table, estimates_of, simplification_tables
from ctsearcher_jax.experiment import read_scores, run_experiment
from ctsearcher_jax.io.names import recording_of
from ctsearcher_jax.io.release import Release
from ctsearcher_jax.preflight import check_experiment
from ctsearcher_jax.scanpath import Scanpath
from ctsearcher_jax.sweep import Comparison, Sweep
from ctsearcher_jax.viz.pages import Section, render
from ctsearcher_jax.viz.report import INTERVALS, write_tables

_RELEASE_VOLUMES = 900  # The paper has 909, and the release more.
_log = logging.getLogger(__name__)


def _is_release(dataset_names: list[str], is_simulated: bool) -> bool:
    named_so = all(recording_of(name) != name for name in dataset_names)
    return named_so and not is_simulated and len(dataset_names) >= _RELEASE_VOLUMES


def _unsimplified(data: DataConfig, cache: Path) -> list[Scanpath]:
    """From the manifest if it is at hand, which spares building the volumes a second time."""
    if data.dir and not built_names(Path(data.dir).expanduser()):
        sources = release_sources(Release.find(Path(data.dir).expanduser(), data.scanpaths), data)
        return [scanpath for source in sources for scanpath in source.scanpaths]
    original = dataclasses.replace(data, dataset=data.dataset.replace("/simplified", "/original"))
    with located("the tables on simplification need the original scanpaths"):
        return [scanpath for case in open_dataset(original, "data", cache).cases for scanpath in case.scanpaths]


def run_sweep(sweep: Sweep, configs: Mapping[str, Config], workdir: files.PathLike) -> None:
    workdir, first = Path(workdir).expanduser(), next(iter(configs.values()))
    cache = Path(first.system.cache_dir or workdir / "cache").expanduser()
    hosts.join(first.system)
    if (workdir / "config.json").exists():
        raise InputError(f"{workdir} holds a single run. Choose another --workdir.")
    for name, config in configs.items():
        with located(name):
            check_experiment(config, workdir / name)
            if sweep.protocol not in config.evaluation.protocols:
                raise InputError(f"config.evaluation.protocols must include {sweep.protocol}, which the tables use")
    needs_originals = not all(isinstance(spec, Comparison) for spec in sweep.tables)
    originals = _unsimplified(first.data, cache) if needs_originals else []
    for index, (name, config) in enumerate(configs.items(), start=1):
        _log.info("Run %d of %d: %s", index, len(configs), name)
        with located(name):
            system = dataclasses.replace(config.system, cache_dir=str(cache))
            run_experiment(dataclasses.replace(config, system=system), workdir / name)
        jax.clear_caches()
    dataset = open_dataset(first.data, "data", cache)
    if not hosts.is_lead():
        return
    results = {
        name: estimates_of(read_scores(workdir / name, config)[sweep.protocol]) for name, config in configs.items()
    }
    caveats = list(
        dict.fromkeys(each for name in configs for each in files.read_json(workdir / name / "run.json")["caveats"])
    )
    caveats += sweep.notes
    is_release, tables = _is_release([case.name for case in dataset.cases], dataset.simulated), []
    for spec in sweep.tables:
        if isinstance(spec, Comparison):
            tables.append(comparison_table(spec, results, is_release))
        else:
            tables += simplification_tables(
                spec, originals, first.data.simplify_max_duration_s, sweep.protocol, is_release
            )
    method = f"Protocol {sweep.protocol}."
    write_tables(workdir, tables, [method, *caveats])
    files.write_json(workdir / "results.json", results)
    text = f"{method} {INTERVALS} Each run has a report of its own, in its folder: {', '.join(configs)}."
    files.write_text(
        workdir / "report.html", render(f"Sweep {workdir.name}", caveats, [Section("Tables", text, tables)])
    )
    _log.info(
        "\n%s\nFinished: %s", "\n".join([*(table.markdown() for table in tables), *caveats]), workdir / "report.html"
    )
