"""What TFDS lacks for ArrayRecord, the one format that it builds and slices without TensorFlow."""

import os
import tempfile
from collections.abc import Iterator
from typing import Any

from array_record.python import array_record_data_source
from array_record.python.array_record_module import ArrayRecordWriter  # pyright: ignore[reportMissingImports]
from etils.epath import Path
from tensorflow_datasets.core import file_adapters


def _write(path: Any, examples: Any) -> None:
    """TFDS's own choice, Brotli, would take most of a build's time."""
    writer = ArrayRecordWriter(os.fspath(path), "group_size:1,zstd:1")
    for _, record in examples:
        writer.write(record)
    writer.close()


class _ArrayRecords(file_adapters.ArrayRecordFileAdapter):
    @classmethod
    def write_examples(cls, path: Any, iterator: Any) -> None:
        """ArrayRecord reads from a bucket but cannot write to one, so such a shard passes through a local file."""
        try:
            if "://" not in str(path):
                _write(path, iterator)
                return
            with tempfile.TemporaryDirectory() as folder:
                _write(Path(folder) / "shard", iterator)
                Path(path).write_bytes((Path(folder) / "shard").read_bytes())
        except RuntimeError as error:
            if "write() failed" not in str(error):
                raise
            raise OSError(f"could not write {path}: {str(error).split(';')[0]}") from None

    @classmethod
    def make_tf_data(cls, filename: Any, buffer_size: int | None = None) -> Any:
        """Lets `tfds.load` read it."""
        import tensorflow as tf  # pyright: ignore[reportMissingImports, reportMissingModuleSource]

        def records(path: bytes) -> Iterator[bytes]:
            with array_record_data_source.ArrayRecordDataSource([path.decode()]) as source:
                yield from (source[index] for index in range(len(source)))

        return tf.data.Dataset.from_generator(records, output_signature=tf.TensorSpec((), tf.string), args=(filename,))


def register() -> None:
    """Goes through TFDS's table of formats, because a name with a version bypasses the builder's class."""
    file_adapters.ADAPTER_FOR_FORMAT[file_adapters.FileFormat.ARRAY_RECORD] = _ArrayRecords
