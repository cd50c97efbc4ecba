"""Reading files safely, and turning the system's errors into TensorFlow's."""

import errno
import os
import stat
from collections.abc import Iterator
from contextlib import contextmanager
from typing import BinaryIO

from tfmini_core import errors
from tfmini_core.formats.paths import StrPath, local_path

_FREE_SPACE = "free some space, or write to another volume"
_CHECK_PATH = "check the path"
_ERRORS: dict[int | None, tuple[type[errors.OpError], str]] = {
    errno.ENOENT: (errors.NotFoundError, "check the path, and that its folder exists"),
    errno.EEXIST: (errors.AlreadyExistsError, "remove it, or choose another name"),
    errno.EACCES: (errors.PermissionDeniedError, "check its permissions and its folder's"),
    errno.EPERM: (errors.PermissionDeniedError, "check its permissions and its folder's"),
    errno.EROFS: (errors.PermissionDeniedError, "choose a writable volume"),
    errno.ENOSPC: (errors.ResourceExhaustedError, _FREE_SPACE),
    errno.EDQUOT: (errors.ResourceExhaustedError, _FREE_SPACE),
    errno.EFBIG: (errors.ResourceExhaustedError, "raise the file-size limit (ulimit -f)"),
    errno.EMFILE: (errors.ResourceExhaustedError, "raise the open-file limit (ulimit -n)"),
    errno.ENFILE: (errors.ResourceExhaustedError, "raise the system's open-file limit"),
    errno.ENOMEM: (errors.ResourceExhaustedError, "free some memory"),
    errno.EISDIR: (errors.FailedPreconditionError, "name a file, not a folder"),
    errno.ENOTDIR: (errors.FailedPreconditionError, _CHECK_PATH),
    errno.ENOTEMPTY: (errors.FailedPreconditionError, "empty the folder first"),
    errno.ELOOP: (errors.FailedPreconditionError, "check the symbolic links in the path"),
    errno.ENAMETOOLONG: (errors.InvalidArgumentError, "choose a shorter name"),
    errno.EINVAL: (errors.InvalidArgumentError, _CHECK_PATH),
    errno.EXDEV: (errors.UnimplementedError, "keep both paths on one volume"),
    errno.ETIMEDOUT: (errors.DeadlineExceededError, "check that the volume is reachable"),
}
_OTHER_ERROR = (errors.UnknownError, "check the volume that holds it")


class Malformed(Exception):
    """Raised by a parser that does not know which file its bytes came from; see `parsing`."""


def from_os_error(error: OSError, action: str, path: StrPath) -> errors.OpError:
    """Returns the error that says "cannot <action> <path>", with the system's reason."""
    kind, fix = _ERRORS.get(error.errno, _OTHER_ERROR)
    return kind.of(f"cannot {action} '{os.fspath(path)}': {error.strerror or error}", fix=fix)


@contextmanager
def os_errors(action: str, path: StrPath) -> Iterator[None]:
    """Applies `from_os_error` to any OSError of the block."""
    if "\0" in os.fspath(path):
        raise errors.InvalidArgumentError.of(
            f"cannot {action} {os.fspath(path)!r}: it holds a NUL character", fix=_CHECK_PATH
        )
    try:
        yield
    except OSError as error:
        raise from_os_error(error, action, path) from error


def damaged(path: StrPath, kind: str, cause: object, fix: str = "") -> errors.OpError:
    """Returns the error for a file whose content is not a sound `kind`."""
    return errors.DataLossError.of(
        f"'{os.fspath(path)}' is not a sound {kind}: {cause}",
        fix=fix or "check that it is the right file, or use an undamaged copy",
    )


@contextmanager
def parsing(path: StrPath, kind: str) -> Iterator[None]:
    """Names the file in any `Malformed` or OSError of the block."""
    with os_errors("read", path):
        try:
            yield
        except Malformed as cause:
            raise damaged(path, kind, cause) from None


def open_regular(path: StrPath) -> BinaryIO:
    """Opens a file for reading. Refuses a pipe or a device, which might never answer or end."""
    path = local_path(path)
    with os_errors("read", path):
        if not stat.S_ISREG(os.stat(path).st_mode):
            what = "a folder" if os.path.isdir(path) else "a pipe or a device"
            raise errors.FailedPreconditionError.of(
                f"cannot read '{os.fspath(path)}': it is {what}", fix="name an ordinary file"
            )
        return open(path, "rb")


def size_of(file: BinaryIO) -> int:
    """Returns the present size of an open file."""
    return os.fstat(file.fileno()).st_size


def names_in(folder: str) -> list[str]:
    """Returns the names in `folder` (the current one if empty), or none if it does not exist."""
    with os_errors("list", folder):
        try:
            return sorted(os.listdir(local_path(folder) or "."))
        except (FileNotFoundError, NotADirectoryError):
            return []
