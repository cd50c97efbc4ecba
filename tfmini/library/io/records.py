"""Writing and reading TFRecord files from Python."""

from collections.abc import Iterator
from typing import Any

from tfmini_core.formats.records import RecordReader, RecordWriter

__all__ = ["TFRecordCompressionType", "TFRecordOptions", "TFRecordWriter", "tf_record_iterator"]


class TFRecordCompressionType:
    NONE = 0
    ZLIB = 1
    GZIP = 2


class TFRecordOptions:
    """How a file is compressed: "", "ZLIB" or "GZIP", or a TFRecordCompressionType."""

    def __init__(self, compression_type: Any = None, compression_level: int | None = None) -> None:
        self.compression_type = self.get_compression_type_string(compression_type)
        self.compression_level = compression_level

    @staticmethod
    def get_compression_type_string(options: Any) -> str:
        kind: Any = getattr(options, "compression_type", options) or ""
        name = {1: "ZLIB", 2: "GZIP"}.get(kind, kind)
        if name not in ("", "ZLIB", "GZIP"):
            raise ValueError(f"the compression must be '', 'ZLIB' or 'GZIP', but is {kind!r}")
        return str(name)


class TFRecordWriter(RecordWriter):
    """Writes a new TFRecord file, one `write` for each record."""

    def __init__(self, path: Any, options: Any = None) -> None:
        level = getattr(options, "compression_level", None)
        compression = TFRecordOptions.get_compression_type_string(options)
        super().__init__(path, compression, -1 if level is None else level)

    def write(self, record: bytes | str) -> None:
        super().write(record.encode() if isinstance(record, str) else record)


def tf_record_iterator(path: Any, options: Any = None) -> Iterator[bytes]:
    """The records of a TFRecord file. Once it has ended, iterating again gives any new ones."""
    return RecordReader(path, TFRecordOptions.get_compression_type_string(options))
