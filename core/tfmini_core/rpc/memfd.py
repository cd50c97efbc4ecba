"""Linux's anonymous files, sealed so that they cannot shrink.

This goes to the C library itself, because a Python that was built against an old one, as conda's
is, has neither `os.memfd_create` nor the names of the seals.
"""

from __future__ import annotations

import ctypes
import errno
import fcntl
import os

# The kernel's numbers, which are the same on every architecture.
_MFD_CLOEXEC, _MFD_ALLOW_SEALING = 1, 2
_F_ADD_SEALS, _F_GET_SEALS, _F_SEAL_SHRINK = 1033, 1034, 2

_libc = ctypes.CDLL(None, use_errno=True)


def create(size: int) -> int:
    """The descriptor of a new file of `size` bytes. Raises OSError if the system gives none."""
    if not hasattr(_libc, "memfd_create"):
        raise OSError(errno.ENOSYS, "the C library has no memfd_create")
    descriptor: int = _libc.memfd_create(b"tfmini", _MFD_CLOEXEC | _MFD_ALLOW_SEALING)
    if descriptor < 0:
        raise OSError(ctypes.get_errno(), "memfd_create failed")
    try:
        # Reserving the pages makes a shortage an error here, and not a SIGBUS during a copy.
        os.posix_fallocate(descriptor, 0, size)
        fcntl.fcntl(descriptor, _F_ADD_SEALS, _F_SEAL_SHRINK)
    except BaseException:
        os.close(descriptor)
        raise
    return descriptor


def can_shrink(descriptor: int) -> bool:
    return not fcntl.fcntl(descriptor, _F_GET_SEALS) & _F_SEAL_SHRINK
