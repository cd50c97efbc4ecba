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

from tfmini_core.formats.paths import local_path

MAX_BYTES = 128 << 20
_BLOCK_BYTES = 4096  # what a small file really takes
_SUFFIX = ".kernel"  # trimming touches nothing else, as the user may name any directory


class ObjectCache:
    """Maps keys to bytes, and forgets the least recently used beyond `max_bytes`."""

    def __init__(self, directory: Path, max_bytes: int = MAX_BYTES) -> None:
        self._directory, self._max_bytes = directory, max_bytes
        self._room = 0  # how much may be written before the directory is measured again

    def get(self, key: str) -> bytes | None:
        path = self._directory / (key + _SUFFIX)
        try:
            if not _is_private(self._directory.stat()):
                return None
            with path.open("rb") as file:
                if not _is_private(os.fstat(file.fileno())):
                    return None
                checksum, code = file.read(32), file.read()
        except OSError:
            return None
        if checksum != _checksum(key, code):
            return None
        with contextlib.suppress(OSError):
            os.utime(path)
        return code

    def put(self, key: str, code: bytes) -> None:
        with contextlib.suppress(OSError):
            self._directory.mkdir(mode=0o700, parents=True, exist_ok=True)
            if not _is_private(self._directory.stat()):
                return
            descriptor, partial = tempfile.mkstemp(_SUFFIX, "partial-", self._directory)
            try:
                with os.fdopen(descriptor, "wb") as file:
                    file.write(_checksum(key, code) + code)
                os.replace(partial, self._directory / (key + _SUFFIX))
            except OSError:
                os.unlink(partial)
                raise
            self._room -= len(code) + _BLOCK_BYTES
            if self._room < 0:
                self._trim()

    def _trim(self) -> None:
        entries = []
        for path in self._directory.glob("*" + _SUFFIX):
            with contextlib.suppress(OSError):  # another process may be trimming too
                status = path.stat()
                entries.append((status.st_mtime_ns, status.st_size + _BLOCK_BYTES, path))
        self._room = self._max_bytes // 8
        total = self._room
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


def _checksum(key: str, code: bytes) -> bytes:
    return hashlib.sha256(key.encode() + code).digest()


def _is_private(status: os.stat_result) -> bool:
    return status.st_uid == os.geteuid() and not status.st_mode & 0o022
