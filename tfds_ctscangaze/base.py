"""What our TFDS builders share: one example per volume, built without TensorFlow or the network."""

import abc
import dataclasses
import functools
from collections.abc import Iterator, Sequence
from typing import Any, ClassVar

import numpy as np
import tensorflow_datasets as tfds
from etils.epath import Path
from tqdm import tqdm

from ctsearcher_jax import files
from ctsearcher_jax.config import DataConfig
from ctsearcher_jax.data.cases import SPLITS
from ctsearcher_jax.data.sources import Source
from ctsearcher_jax.errors import InputError
from ctsearcher_jax.io.records import labellers
from ctsearcher_jax.settings import from_values
from tfds_ctscangaze import array_records

array_records.register()

# TFDS holds a whole shard in memory while it writes, and a record is a protocol buffer of under 2 GiB.
_VOXELS_PER_SHARD = 2**24
MAX_EXAMPLE_VOXELS = 500_000_000
_PATHS = ("scanpaths", "volumes")


class _OfflineInfo(tfds.core.DatasetInfo):
    def initialize_from_bucket(self) -> None:
        """TFDS would ask Google's servers about every dataset that is not built yet."""


class GazeBuilder(tfds.core.ShardBasedBuilder, skip_registration=True):
    """Takes `source_dir`, in place of TFDS's manual_dir, and the DataConfig fields named in SETTINGS."""

    SETTINGS: ClassVar[tuple[str, ...]] = ()
    SIMULATED: ClassVar[bool] = False
    VOXEL_TYPE: ClassVar[Any] = np.float32
    CHANNELS: ClassVar[int] = 1
    ABOUT: ClassVar[dict[str, str]]  # DatasetInfo's description, homepage, citation and license.

    def __init__(self, *, source_dir: files.PathLike | None = None, **kwargs: Any) -> None:
        given = {name: kwargs.pop(name) for name in self.SETTINGS if name in kwargs}
        given |= {name: str(given[name]) for name in _PATHS if name in given}
        self.settings = from_values(DataConfig, given, "builder_kwargs")
        self._source_dir = source_dir
        super().__init__(**{"file_format": "array_record"} | kwargs)
        for name, built in self._metadata.get("settings", {}).items():
            if name in given and not np.array_equal(getattr(self.settings, name), built):
                raise InputError(
                    f"{self.data_dir} was built with {name}={built!r}. Use another data_dir for {given[name]!r}."
                )

    @classmethod
    @abc.abstractmethod
    def source_stamps(cls, folder: Path, settings: DataConfig) -> list[Any]:
        """Of the files that the dataset is built from, or an error that says what is missing."""

    @abc.abstractmethod
    def _sources(self, folder: Path) -> list[Source]:
        """Checks all that can be checked without reading voxels."""

    @staticmethod
    def _refuse_large(sources: Sequence[Source]) -> None:
        if large := [source.name for source in sources if source.num_voxels > MAX_EXAMPLE_VOXELS]:
            raise InputError(f"{large[0]} is over the limit of {MAX_EXAMPLE_VOXELS:,} voxels for a dataset's volume")

    @property
    def _metadata(self) -> Any:
        return self.info.metadata

    def _info(self) -> tfds.core.DatasetInfo:
        features, text = tfds.features, tfds.features.Text
        return _OfflineInfo(
            builder=self,
            features=features.FeaturesDict(
                {
                    "name": text(),
                    "recording": text(),
                    "volume": features.Tensor(
                        shape=(None, None, None, self.CHANNELS), dtype=self.VOXEL_TYPE, encoding="bytes"
                    ),
                    "affine": features.Tensor(shape=(4, 4), dtype=np.float64, encoding="bytes"),
                    "slice_offsets": features.Tensor(shape=(None,), dtype=np.float64, encoding="bytes"),
                    "scanpaths": features.Tensor(shape=(None, None, 4), dtype=np.float64, encoding="bytes"),
                    "length": features.Tensor(shape=(None,), dtype=np.int32),
                    "reader": features.Sequence(text()),
                    "sentences": features.Sequence(text()),
                    "question": text(),
                    "answer": features.Sequence(text()),
                    "report": text(),
                    "findings": features.Sequence(text()),
                }
            ),
            metadata=tfds.core.MetadataDict(),
            **self.ABOUT,  # pyright: ignore[reportArgumentType]
        )

    def download_and_prepare(self, *, download_config: Any = None, **kwargs: Any) -> None:  # pyright: ignore[reportIncompatibleVariableOverride]
        offline = dataclasses.replace(download_config or tfds.download.DownloadConfig(), try_download_gcs=False)
        super().download_and_prepare(download_config=offline, **kwargs)

    def _log_download_bytes(self) -> None:
        """Nothing is downloaded, and our own bar shows the progress."""

    _log_download_done = _log_download_bytes

    def _shard_iterators_per_split(self, dl_manager: tfds.download.DownloadManager) -> dict[str, list[Any]]:
        sources = self._sources(Path(self._source_dir or dl_manager.manual_dir).expanduser())
        self._refuse_large(sources)
        self._metadata["simulated"] = self.SIMULATED or any(source.simulated for source in sources)
        self._metadata["labelled_by"] = labellers(sources)
        # The index repeats all but the voxels, so that a run can start without reading them.
        self._metadata["index"] = {split: [] for split in SPLITS}
        self._metadata["settings"] = {
            name: getattr(self.settings, name) for name in self.SETTINGS if name not in _PATHS
        }
        bar = tqdm(desc=f"Building {self.name}", total=len(sources), unit="volume", mininterval=0.5)

        def examples(shard: list[Source]) -> Iterator[tuple[str, dict[str, Any]]]:
            for source in shard:
                yield source.name, self._example(source)
                bar.update()
            if bar.n == bar.total:
                bar.close()

        per_shard = max(_VOXELS_PER_SHARD // max(source.num_voxels for source in sources), 1)
        members = {split: [source for source in sources if source.split == split] for split in SPLITS}
        return {
            split: [
                functools.partial(examples, chosen[start : start + per_shard])
                for start in range(0, len(chosen), per_shard)
            ]
            for split, chosen in members.items()
        }

    def _example(self, source: Source) -> dict[str, Any]:
        volume = source.read_volume()
        voxels = np.ascontiguousarray(volume.voxels, self.VOXEL_TYPE)
        affine = None if volume.affine is None else volume.affine.tolist()
        offsets = volume.geometry.slice_offsets
        self._metadata["index"][source.split].append(
            {
                "name": source.name,
                "recording": source.recording,
                "shape": volume.geometry.shape,
                "affine": affine,
                "slice_offsets": None if offsets is None else offsets.tolist(),
                "report": source.report,
                "findings": list(source.findings),
                "volume_digest": files.digest(voxels.shape, affine, voxels.data),
                "scanpaths": [(each.subject, each.fixations.tolist(), each.sentences) for each in source.scanpaths],
                "task": dataclasses.asdict(source.task),
            }
        )
        lengths = np.array([len(scanpath) for scanpath in source.scanpaths], np.int32)
        padded = [np.pad(each.fixations, ((0, lengths.max() - len(each)), (0, 0))) for each in source.scanpaths]
        return {
            "name": source.name,
            "recording": source.recording,
            "volume": voxels,
            "affine": np.zeros((4, 4)) if volume.affine is None else volume.affine,
            "slice_offsets": np.zeros(voxels.shape[2]) if offsets is None else offsets,
            "scanpaths": np.stack(padded),
            "length": lengths,
            "reader": [scanpath.subject for scanpath in source.scanpaths],
            "sentences": [text for each in source.scanpaths for text in each.sentences_or_blanks],
            "question": source.task.question,
            "answer": [source.task.answers.get(scanpath.subject, "") for scanpath in source.scanpaths],
            "report": source.report,
            "findings": list(source.findings),
        }
