"""What produced a run, as tables: its data, weights, software and config."""

from collections.abc import Iterable, Mapping
from typing import Any

from etils.epath import Path

from ctsearcher_jax import files, settings
from ctsearcher_jax.card import MODEL_FOLDER, WEIGHTS
from ctsearcher_jax.config import Config
from ctsearcher_jax.data import Dataset
from ctsearcher_jax.data.cases import SPLITS
from ctsearcher_jax.evaluation.tables import Table


def _table(caption: str, header: list[str], rows: Iterable[Iterable[object]]) -> Table:
    return Table(caption, header, [list(map(str, row)) for row in rows])


def _counts(dataset: Dataset, split: str) -> list[int]:
    cases = getattr(dataset, split)
    scanpaths = [scanpath for case in cases for scanpath in case.scanpaths]
    recordings, readers = {case.recording for case in cases}, {scanpath.subject for scanpath in scanpaths}
    return [len(cases), len(recordings), len(readers), len(scanpaths), sum(map(len, scanpaths))]


def provenance_tables(
    config: Config, record: Mapping[str, Any], datasets: Mapping[str, Dataset], folds: Mapping[Path, Dataset]
) -> list[Table]:
    """`record` is run.json. `datasets` are under their keys in the config, and `folds` under their folders."""
    digests, flat = record["digests"], settings.flattened(config)
    sources = [[key, each.name + " (simulated)" * each.simulated, digests[key]] for key, each in datasets.items()]
    parts = {folder.name: each for folder, each in folds.items()} if len(folds) > 1 else {"data": datasets["data"]}
    parts |= {key: each for key, each in datasets.items() if key != "data"}
    splits = [[key, split, *_counts(each, split)] for key, each in parts.items() for split in SPLITS]
    weights = [[key, flat.get(key, ""), digest] for key, digest in digests.items() if key not in datasets]
    for path in (folder / MODEL_FOLDER / WEIGHTS for folder in folds):
        weights.append(["trained", "/".join(path.parts[-3:]), files.digest(path.read_bytes())])
    software = record["versions"] | {key: record[key] for key in ("devices", "compute_type")}
    protocols = [
        [name, ", ".join(f"{key}={value}" for key, value in each.items())] for name, each in record["protocols"].items()
    ]
    return [
        _table("Data", ["setting", "dataset", "digest"], sources),
        _table("Splits", ["of", "split", "volumes", "recordings", "readers", "scanpaths", "fixations"], splits),
        _table("Weights", ["which", "source", "digest"], weights),
        _table("Software at the start", ["name", "value"], software.items()),
        _table("Protocols", ["name", "settings"], protocols),
        _table("Config", ["setting", "value"], flat.items()),
    ]
