"""Readers: each takes file names from a queue, and gives the files' records."""

from typing import Any

from tfmini.framework.build import TensorLike, build_op, build_operation
from tfmini.framework.tensor import Operation, Tensor
from tfmini.library.io.records import TFRecordOptions

__all__ = [
    "FixedLengthRecordReader",
    "ReaderBase",
    "TFRecordReader",
    "TextLineReader",
    "WholeFileReader",
]


class ReaderBase:
    def __init__(self, reader_ref: Tensor) -> None:
        self.reader_ref = reader_ref

    def read(self, queue: Any, name: str | None = None) -> tuple[Tensor, Tensor]:
        """The next record's key, which says where it came from, and its value."""
        return self._read("ReaderReadV2", queue, name=name)

    def read_up_to(
        self, queue: Any, num_records: TensorLike, name: str | None = None
    ) -> tuple[Tensor, Tensor]:
        """Vectors of keys and values, which are shorter at the end of a file."""
        return self._read("ReaderReadUpToV2", queue, num_records, name=name)

    def num_records_produced(self, name: str | None = None) -> Tensor:
        return build_op("ReaderNumRecordsProducedV2", self.reader_ref, name=name)

    def reset(self, name: str | None = None) -> Operation:
        return build_operation("ReaderResetV2", self.reader_ref, name=name)

    def _read(
        self, op_type: str, queue: Any, *count: TensorLike, name: str | None
    ) -> tuple[Tensor, Tensor]:
        handle = getattr(queue, "queue_ref", queue)
        key, value = build_operation(op_type, self.reader_ref, handle, *count, name=name).outputs
        return key, value


class WholeFileReader(ReaderBase):
    """Each file is one record."""

    def __init__(self, name: str | None = None) -> None:
        super().__init__(build_op("WholeFileReaderV2", name=name))


class TextLineReader(ReaderBase):
    """Each line is a record."""

    def __init__(self, skip_header_lines: int | None = None, name: str | None = None) -> None:
        super().__init__(
            build_op("TextLineReaderV2", skip_header_lines=skip_header_lines, name=name)
        )


class TFRecordReader(ReaderBase):
    """Reads TFRecord files."""

    def __init__(self, name: str | None = None, options: Any = None) -> None:
        compression = TFRecordOptions.get_compression_type_string(options)
        super().__init__(build_op("TFRecordReaderV2", compression_type=compression, name=name))


class FixedLengthRecordReader(ReaderBase):
    """Each run of `record_bytes` bytes is a record."""

    def __init__(
        self,
        record_bytes: int,
        header_bytes: int | None = None,
        footer_bytes: int | None = None,
        hop_bytes: int | None = None,
        name: str | None = None,
        encoding: str | None = None,
    ) -> None:
        super().__init__(
            build_op(
                "FixedLengthRecordReaderV2",
                record_bytes=record_bytes,
                header_bytes=header_bytes,
                footer_bytes=footer_bytes,
                hop_bytes=hop_bytes,
                encoding=encoding,
                name=name,
            )
        )
