"""Builds the TFDS dataset that a config names, once, and opens its index."""

import logging
from typing import Any

import numpy as np
from etils.epath import Path

import tfds_ctscangaze
from ctsearcher_jax import files, hosts
from ctsearcher_jax.config import DataConfig
from ctsearcher_jax.data.built import built_names
from ctsearcher_jax.data.cases import SPLITS, Case, Dataset
from ctsearcher_jax.data.sources import Source
from ctsearcher_jax.errors import InputError, located
from ctsearcher_jax.scanpath import Scanpath
from ctsearcher_jax.task import Task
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


def _builder(config: DataConfig, key: str, data_dir: Path) -> Any:
    """Settings at their defaults are left out, so that they do not contradict a built dataset's."""
    kind, variant = _builder_kind(config, key)
    changed = {
        name: getattr(config, name) for name in kind.SETTINGS if getattr(config, name) != getattr(DataConfig, name)
    }
    return kind(data_dir=data_dir, config=variant, source_dir=config.dir or None, **changed)


def _is_built(config: DataConfig, key: str) -> bool:
    """Whether `dir` is the output of `ctsearcher build`."""
    names = built_names(Path(config.dir).expanduser()) if config.dir else []
    if names and config.dataset not in names:
        raise InputError(f"{config.dir} holds {', '.join(names)}. Add --config.{key}.dataset={names[0]}.")
    return bool(names)


def source_stamps(config: DataConfig, key: str) -> list[Any]:
    """Names, sizes and times of the user's files behind a dataset. Finding them is a quick check of its settings."""
    kind, _ = _builder_kind(config, key)
    if _is_built(config, key):
        return []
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
        return kind.source_stamps(Path(config.dir).expanduser(), config)


def build_dataset(config: DataConfig, key: str, data_dir: Path, replace: bool = False) -> None:
    """One that is replaced stays until its successor is whole."""
    kind, _ = _builder_kind(config, key)
    if not (config.dir or kind.SIMULATED):
        raise InputError(f"{config.dataset} is built from your copy of the data. Name its folder.")
    with files.exclusive(data_dir, wait=True):
        staging = data_dir / ".replacing"
        staging.rmtree(missing_ok=True)
        builder = _builder(config, key, staging if replace else data_dir)
        if not builder.is_prepared():
            for abandoned in builder.data_path.parent.glob("incomplete*"):
                abandoned.rmtree()
            builder.download_and_prepare()
        if replace:
            final = data_dir / builder.data_path.relative_to(staging)
            final.parent.mkdir(parents=True, exist_ok=True)
            if final.exists():
                final.rename(staging / "old")
            builder.data_path.rename(final)
            staging.rmtree()


def open_dataset(config: DataConfig, key: str, cache: Path) -> Dataset:
    """The copy in the cache is keyed by the settings and the source files, so a stale one is never used."""
    data_dir = Path(config.dir).expanduser()
    if not _is_built(config, key):
        settings = {name: getattr(config, name) for name in _builder_kind(config, key)[0].SETTINGS}
        data_dir = cache / "datasets" / files.digest(config.dataset, settings, source_stamps(config, key))
        if hosts.is_lead():
            build_dataset(config, key, data_dir)
        hosts.wait_until(lambda: _builder(config, key, data_dir).is_prepared())
    builder = _builder(config, key, data_dir)
    train, validation, test = (_cases(builder, split) for split in SPLITS)
    about = builder.info.metadata
    dataset = Dataset(config.dataset, about["simulated"], train, validation, test, about["labelled_by"])
    scanpaths = [scanpath for case in dataset.cases for scanpath in case.scanpaths]
    told = sum(bool(sentence) for scanpath in scanpaths for sentence in scanpath.sentences)
    logging.getLogger(__name__).info(
        "%s: %d training, %d validation and %d test volumes; %d scanpaths; %d fixations just outside were clamped.%s",
        config.dataset,
        *(len(getattr(dataset, split)) for split in SPLITS),
        len(scanpaths),
        sum(scanpath.num_outside for scanpath in scanpaths),
        f" {told} of {sum(map(len, scanpaths))} fixations have a sentence." * bool(told or builder.CHANNELS > 1),
    )
    return dataset


def built_sources(config: DataConfig) -> list[Source]:
    dataset = open_dataset(config, "data", Path(config.dir))
    return [
        Source(
            case.name,
            case.recording,
            split,
            case.scanpaths,
            case.read_volume,
            case.report,
            case.findings,
            dataset.simulated,
        )
        for split in SPLITS
        for case in getattr(dataset, split)
    ]


def _cases(builder: Any, split: str) -> tuple[Case, ...]:
    source = builder.as_data_source(split)

    def case(index: int, entry: dict[str, Any]) -> Case:
        name, geometry = entry["name"], Geometry(entry["shape"], entry["affine"], entry["slice_offsets"])
        scanpaths = tuple(
            Scanpath(np.array(rows), geometry, name, reader, said) for reader, rows, said in entry["scanpaths"]
        )

        def read_volume() -> Volume:
            return Volume.on(geometry, source[index]["volume"], name)

        digest, findings = entry["volume_digest"], tuple(entry["findings"])
        task = Task(**entry["task"] | {"target_box_px": tuple(entry["task"]["target_box_px"])})
        return Case(name, entry["recording"], geometry, scanpaths, digest, read_volume, entry["report"], findings, task)

    return tuple(case(index, entry) for index, entry in enumerate(builder.info.metadata["index"][split]))
