"""Lets `tfds.load` read ArrayRecord files, the one format that TFDS can also build and slice without TensorFlow."""

from collections.abc import Iterator
from typing import Any

from array_record.python import array_record_data_source
from tensorflow_datasets.core import file_adapters


class _ReadableArrayRecords(file_adapters.ArrayRecordFileAdapter):
    @classmethod
    def make_tf_data(cls, filename: Any, buffer_size: int | None = None) -> Any:
        import tensorflow as tf  # pyright: ignore[reportMissingImports, reportMissingModuleSource]

        def records(path: bytes) -> Iterator[bytes]:
            with array_record_data_source.ArrayRecordDataSource([path.decode()]) as source:
                yield from (source[index] for index in range(len(source)))

        return tf.data.Dataset.from_generator(records, output_signature=tf.TensorSpec((), tf.string), args=(filename,))


def register() -> None:
    """Goes through TFDS's table of formats, because a name with a version bypasses the builder's class."""
    file_adapters.ADAPTER_FOR_FORMAT[file_adapters.FileFormat.ARRAY_RECORD] = _ReadableArrayRecords
