"""Keeps object code on disk between runs.

What is read here gets executed, so the directory must be the user's own and closed to writes by
others, and each entry carries a checksum. Whatever goes wrong only costs a compilation.
"""

from __future__ import annotations

import contextlib
import hashlib
import os
import tempfile
from pathlib import Path
from typing import NamedTuple

from tfmini_core.formats.paths import local_path

MAX_BYTES = 128 << 20
_BLOCK_BYTES = 4096  # what a small file really takes
_SUFFIX = ".kernel"  # trimming touches nothing else, as the user may name any directory


class Bundle(NamedTuple):
    """An object file, and the kernels in it. Its calls of other kernels need not be resolved."""

    symbols: tuple[str, ...]
    code: bytes


class ObjectCache:
    """Finds a bundle by any of its symbols, and forgets the least recently used beyond `max_bytes`.

    A bundle is one file, with a hard link for each symbol. Those of another `version` are not seen.
    """

    def __init__(self, directory: Path, version: str = "", max_bytes: int = MAX_BYTES) -> None:
        self._directory, self._version, self._max_bytes = directory, version.encode(), max_bytes
        self._bytes_until_trim = 0  # how much may be written before the directory is measured again

    def get(self, symbol: str) -> Bundle | None:
        path = self._path(symbol)
        try:
            if not _is_private(self._directory.stat()):
                return None
            with path.open("rb") as file:
                if not _is_private(os.fstat(file.fileno())):
                    return None
                checksum, content = file.read(32), file.read()
        except OSError:
            return None
        header, _, code = content.partition(b"\n")
        if checksum != self._digest(content) or symbol.encode() not in header.split():
            return None
        with contextlib.suppress(OSError):
            os.utime(path)
        return Bundle(tuple(header.decode().split()), code)

    def put(self, bundle: Bundle) -> None:
        content = " ".join(bundle.symbols).encode() + b"\n" + bundle.code
        first, *others = map(self._path, bundle.symbols)
        with contextlib.suppress(OSError):
            self._directory.mkdir(mode=0o700, parents=True, exist_ok=True)
            if not _is_private(self._directory.stat()):
                return
            self._write(first, content)
            for path in others:
                try:
                    os.link(first, path)
                except OSError:  # the name is taken, or the file system has no links
                    self._write(path, content)
            if self._bytes_until_trim < 0:
                self._trim()

    def _write(self, path: Path, content: bytes) -> None:
        descriptor, partial = tempfile.mkstemp(_SUFFIX, "partial-", self._directory)
        try:
            with os.fdopen(descriptor, "wb") as file:
                file.write(self._digest(content) + content)
            os.replace(partial, path)
        except OSError:
            os.unlink(partial)
            raise
        self._bytes_until_trim -= len(content) + _BLOCK_BYTES

    def _path(self, symbol: str) -> Path:
        return self._directory / (self._digest(symbol.encode()).hex()[:40] + _SUFFIX)

    def _digest(self, content: bytes) -> bytes:
        return hashlib.sha256(self._version + b"\n" + content).digest()

    def _trim(self) -> None:
        entries = []
        for path in self._directory.glob("*" + _SUFFIX):
            with contextlib.suppress(OSError):  # another process may be trimming too
                status = path.stat()
                share = (status.st_size + _BLOCK_BYTES) // max(status.st_nlink, 1)
                entries.append((status.st_mtime_ns, share, path))
        self._bytes_until_trim = self._max_bytes // 8
        total = self._bytes_until_trim
        for _, size, path in sorted(entries, reverse=True):
            total += size
            if total > self._max_bytes:
                path.unlink(missing_ok=True)


def cache_directory() -> Path | None:
    """TFMINI_CACHE_DIR, or `tfmini` in the user's cache directory; None with no home."""
    if chosen := os.environ.get("TFMINI_CACHE_DIR"):
        return Path(local_path(chosen))
    try:
        return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "tfmini"
    except RuntimeError:
        return None


def _is_private(status: os.stat_result) -> bool:
    return status.st_uid == os.geteuid() and not status.st_mode & 0o022
