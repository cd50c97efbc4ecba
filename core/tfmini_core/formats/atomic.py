"""Writing a file so that a crash or a full disk leaves the old content or all of the new."""

import errno
import fcntl
import os
import zlib
from contextlib import suppress
from typing import Self

from tfmini_core.formats.files import StrPath, names_in, os_errors

# Locks may not reach across a network volume, so a host clears up only its own temporary files.
_TEMPORARY = f".tfmini-partial-{zlib.crc32(os.fsencode(os.uname().nodename)):08x}-"


class StagedFile:
    """The future content of `path`, under a temporary name in the same folder.

    Leaving the `with` block removes the temporary file, unless it has been moved into place.
    """

    def __init__(self, path: StrPath) -> None:
        self.path = os.fspath(path)
        self.temporary = os.path.join(os.path.dirname(self.path), _TEMPORARY + os.urandom(8).hex())
        with os_errors("write", self.path):
            self._file = open(self.temporary, "xb")  # noqa: SIM115
        # The lock dies with the process, which is how `remove_abandoned` knows.
        with suppress(OSError):
            fcntl.flock(self._file, fcntl.LOCK_EX)

    def write(self, data: bytes) -> None:
        """Appends `data`."""
        with os_errors("write", self.path):
            self._file.write(data)

    def sync(self) -> None:
        """Returns once all that was written is on the disk."""
        with os_errors("write", self.path):
            self._file.flush()
            os.fsync(self._file.fileno())

    def commit(self) -> None:
        """Makes the content durable, and then gives it its name."""
        self.sync()
        with os_errors("write", self.path):
            os.replace(self.temporary, self.path)
        sync_folder_of(self.path)

    def close(self) -> None:
        """Removes whatever is still under the temporary name."""
        with suppress(OSError):
            os.unlink(self.temporary)
        # Closing flushes, which fails again on a full disk and would hide the first error.
        with suppress(OSError):
            self._file.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()


def write_atomically(path: StrPath, content: bytes) -> None:
    """Replaces the file at `path`, atomically and durably."""
    with StagedFile(path) as staged:
        staged.write(content)
        staged.commit()


def sync_folder_of(path: str) -> None:
    """Makes the creation, renaming or removal of `path` durable."""
    folder = os.path.dirname(path) or "."
    with os_errors("sync", folder):
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        except OSError as error:
            if error.errno not in (errno.EINVAL, errno.ENOTSUP):  # some volumes have no such thing
                raise
        finally:
            os.close(descriptor)


def make_folder_for(path: str) -> None:
    """Creates the missing folders above `path`, durably."""
    missing = []
    folder = os.path.dirname(path)
    with os_errors("write", path):
        while folder and not os.path.exists(folder):
            missing.append(folder)
            folder = os.path.dirname(folder)
        if missing:
            os.makedirs(missing[0], exist_ok=True)
    for created in missing:
        sync_folder_of(created)


def remove_abandoned(folder: str) -> None:
    """Removes the temporary files that killed writers on this host left in `folder`."""
    for name in names_in(folder):
        if name.startswith(_TEMPORARY):
            path = os.path.join(folder, name)
            with suppress(OSError), open(path, "r+b") as file:
                # An empty file may belong to a live writer that has yet to take its lock.
                if os.path.getsize(path):
                    fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
                    os.unlink(path)
