"""Lines of text, as `GFile`, datasets, readers and vocabularies all read them."""

from codecs import BOM_UTF8
from collections.abc import Iterator
from typing import IO


def read_lines(file: IO[bytes], at_start: bool = True) -> Iterator[bytes]:
    """Yields each line with its line feed, if it has one, and with no carriage return.

    Drops a byte order mark at the start of the file, which is here unless `at_start` is false.
    """
    mark = BOM_UTF8 if at_start else b""
    for stored in file:
        if line := stored.removeprefix(mark).replace(b"\r", b""):
            yield line
        mark = b""
