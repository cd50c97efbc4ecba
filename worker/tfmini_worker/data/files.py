"""The records of a file, in each of the layouts that readers and datasets know."""

import gzip
import io
import itertools
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from typing import IO

from tfmini_core.errors import InvalidArgumentError
from tfmini_core.formats import files
from tfmini_core.formats.records import read_records

_BYTE_ORDER_MARK = b"\xef\xbb\xbf"


def whole_file(path: str, compression: str = "") -> Iterator[bytes]:
    with _opened(path, compression) as file:
        yield file.read()


def text_lines(path: str, compression: str = "") -> Iterator[bytes]:
    with _opened(path, compression) as file:
        for number, line in enumerate(file):
            line = line.removeprefix(_BYTE_ORDER_MARK) if number == 0 else line
            yield line.removesuffix(b"\n").removesuffix(b"\r")


def tf_records(path: str, compression: str = "") -> Iterator[bytes]:
    return read_records(path, compression)


def fixed_records(
    path: str, compression: str, header: int, size: int, footer: int, hop: int = 0
) -> Iterator[bytes]:
    if size <= 0 or min(header, footer, hop) < 0:
        raise InvalidArgumentError.of(
            f"a record must have 1 byte or more, and a header, footer or hop 0 or more; "
            f"they have {size}, {header}, {footer} and {hop}"
        )
    with _opened(path, compression) as file:
        length = file.seek(0, io.SEEK_END) - header - footer
        if not hop and (length < 0 or length % size):
            raise InvalidArgumentError.of(
                f"'{path}' has {length} bytes between its header and footer, "
                f"which is not a whole number of {size}-byte records"
            )
        for start in itertools.count(0, hop or size):
            if start + size > length:
                return
            file.seek(header + start)
            yield file.read(size)


@contextmanager
def _opened(path: str, compression: str) -> Iterator[IO[bytes] | gzip.GzipFile]:
    if compression not in ("", "GZIP", "ZLIB"):
        raise InvalidArgumentError.of(
            f"the compression must be '', 'GZIP' or 'ZLIB', not {compression!r}"
        )
    with files.open_regular(path) as file, files.os_errors("read", path):
        try:
            if compression == "ZLIB":
                yield io.BytesIO(zlib.decompress(file.read()))
            else:
                yield gzip.GzipFile(fileobj=file) if compression else file
        except (EOFError, zlib.error, gzip.BadGzipFile) as error:
            raise files.damaged(path, f"{compression} file", error) from None
