"""Builds the TFDS dataset that a config names, once, and opens its index."""

import dataclasses
import functools
import logging
from typing import Any

import numpy as np
from etils.epath import Path

import tfds_ctscangaze
from ctsearcher_jax import files, hosts
from ctsearcher_jax.config import DataConfig
from ctsearcher_jax.data.cases import SPLITS, Case, Dataset
from ctsearcher_jax.errors import InputError, located
from ctsearcher_jax.scanpath import Scanpath
from ctsearcher_jax.volume import Geometry, Volume


def _builder_kind(config: DataConfig, key: str) -> tuple[type[tfds_ctscangaze.GazeBuilder], str | None]:
    kinds = {
        f"{kind.name}/{variant}".rstrip("/"): (kind, variant or None)
        for kind in tfds_ctscangaze.BUILDERS
        for variant in kind.builder_configs or [""]
    }
    if config.dataset not in kinds:
        raise InputError(f"config.{key}.dataset is {config.dataset!r}. Choose from {', '.join(kinds)}.")
    return kinds[config.dataset]


def source_files(config: DataConfig, key: str) -> list[Path]:
    """The user's files behind a dataset. Finding them is a quick check of its settings."""
    kind, _ = _builder_kind(config, key)
    if kind.SIMULATED and config.dir:
        raise InputError(
            f"config.{key}.dir is set, but {config.dataset} is simulated and would not read it. "
            f"For your own data, add --config.{key}.dataset=ct_scan_gaze/simplified."
        )
    if kind.SIMULATED:
        return []
    if not config.dir:
        raise InputError(f"{config.dataset} needs your copy of the data: pass --config.{key}.dir=FOLDER")
    with located(f"config.{key}.dir"):
        return kind.source_files(Path(config.dir).expanduser())


def open_dataset(config: DataConfig, key: str, cache: Path) -> Dataset:
    """The built copy is keyed by the settings and the source files, so a stale one is never used."""
    kind, variant = _builder_kind(config, key)
    settings = {name: value for name, value in dataclasses.asdict(config).items() if name in kind.SETTINGS}
    stamps = [(path.name, path.stat().length, path.stat().mtime) for path in source_files(config, key)]
    data_dir = cache / "datasets" / files.digest(config.dataset, settings, stamps)
    make_builder = functools.partial(kind, data_dir=data_dir, config=variant, source_dir=config.dir or None, **settings)
    if hosts.is_lead():
        with files.exclusive(data_dir, wait=True):
            builder = make_builder()
            if not builder.is_prepared():
                for abandoned in builder.data_path.parent.glob("incomplete*"):
                    abandoned.rmtree()
                builder.download_and_prepare()
    hosts.wait_until(lambda: make_builder().is_prepared())
    builder = make_builder()
    dataset = Dataset(config.dataset, kind.SIMULATED, *(_cases(builder, split) for split in SPLITS))
    scanpaths = [scanpath for case in dataset.cases for scanpath in case.scanpaths]
    logging.getLogger(__name__).info(
        "%s: %d training, %d validation and %d test volumes; %d scanpaths; %d fixations just outside were clamped.",
        config.dataset,
        *(len(getattr(dataset, split)) for split in SPLITS),
        len(scanpaths),
        sum(scanpath.num_outside for scanpath in scanpaths),
    )
    return dataset


def _cases(builder: Any, split: str) -> tuple[Case, ...]:
    source = builder.as_data_source(split)

    def case(index: int, entry: dict[str, Any]) -> Case:
        name, geometry = entry["name"], Geometry(entry["shape"], entry["affine"])
        scanpaths = tuple(Scanpath(np.array(rows), geometry, name, reader) for reader, rows in entry["scanpaths"])

        def read_volume() -> Volume:
            return Volume(source[index]["volume"], geometry.affine, name)

        return Case(name, entry["recording"], geometry, scanpaths, entry["volume_digest"], read_volume)

    return tuple(case(index, entry) for index, entry in enumerate(builder.info.metadata["index"][split]))
