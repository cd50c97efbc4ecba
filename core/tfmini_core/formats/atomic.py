"""Writing a file so that a crash or a full disk leaves the old content or all of the new.

The new content takes the old one's place in full: its permissions, its owner, and the symbolic
links that lead to it.
"""

import errno
import fcntl
import os
import shutil
import stat
import zlib
from contextlib import suppress
from typing import Self

from tfmini_core import errors
from tfmini_core.formats.files import names_in, os_errors
from tfmini_core.formats.paths import StrPath, local_path

# Locks may not reach across a network volume, so a host clears up only its own temporary files.
_TEMPORARY = f".tfmini-partial-{zlib.crc32(os.fsencode(os.uname().nodename)):08x}-"


class StagedFile:
    """The future content of `path`, under a temporary name beside the file that it will replace.

    Leaving the `with` block removes the temporary file, unless it has been moved into place.
    `mode` is for a new file, and the umask applies to it.
    """

    def __init__(self, path: StrPath, mode: int = 0o666, *, follow_link: bool = True) -> None:
        self.path = local_path(path)
        with os_errors("write", self.path):
            old = _status(self.path)
            if old and not (stat.S_ISREG(old.st_mode) or stat.S_ISDIR(old.st_mode)):
                raise errors.FailedPreconditionError.of(
                    f"cannot replace '{self.path}': it is a pipe or a device",
                    fix="name an ordinary file",
                )
            is_link = follow_link and os.path.islink(self.path)
            self._target = os.path.realpath(self.path) if is_link else self.path
            name = _TEMPORARY + os.urandom(8).hex()
            self.temporary = os.path.join(os.path.dirname(self._target), name)
            flags = os.O_WRONLY | os.O_CREAT | os.O_EXCL
            self._file = os.fdopen(os.open(self.temporary, flags, 0o600 if old else mode), "wb")
        copy_access(self._target, self.temporary)
        # The lock is released when the process dies, so `remove_abandoned` can tell a dead writer.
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
            os.replace(self.temporary, self._target)
        sync_folder_of(self._target)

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


def write_file(path: StrPath, content: bytes) -> None:
    """Writes atomically where a rename gives the same result as writing in place; else in place."""
    path = local_path(path)
    with os_errors("write", path):
        if _is_replaceable(path):
            write_atomically(path, content)
        else:
            with open(path, "wb") as file:
                file.write(content)


def _is_replaceable(path: str) -> bool:
    """Whether renaming over `path` is safe. It would break a device or a hard link, for one."""
    old = _status(path)
    if old is None:
        return True
    folders = [os.path.dirname(each) or "." for each in (os.path.realpath(path), path)]
    return (
        stat.S_ISREG(old.st_mode)
        and old.st_nlink == 1
        and os.geteuid() in (0, old.st_uid)
        and os.access(path, os.W_OK)
        and os.access(folders[0], os.W_OK)
        # Neither a file that is mounted into a container, nor one that /dev/stdout leads to.
        and all(os.stat(folder).st_dev == old.st_dev for folder in folders)
    )


def copy_access(old: str, new: str) -> None:
    """Gives `new` the owner, the mode and the ACL of `old`, if that is a file.

    Some volumes have no such things, and only root may give a file away.
    """
    with suppress(OSError):
        wanted, made = os.stat(old), os.stat(new)
        if not stat.S_ISREG(wanted.st_mode):
            return
        for owner in ((-1, wanted.st_gid), (wanted.st_uid, -1)):
            with suppress(OSError):
                os.chown(new, *owner)
        shutil.copystat(old, new)
        os.utime(new, ns=(made.st_atime_ns, made.st_mtime_ns))
        if os.stat(new).st_gid != wanted.st_gid:  # another group gets only what everyone had
            os.chmod(new, wanted.st_mode & 0o707 | (wanted.st_mode & 0o007) << 3)


def _status(path: str) -> os.stat_result | None:
    try:
        return os.stat(path)
    except FileNotFoundError:
        return None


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
    path = local_path(path)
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
