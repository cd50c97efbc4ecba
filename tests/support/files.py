"""Faults of the file system."""

import resource
from contextlib import contextmanager


@contextmanager
def file_size_limit(size):
    """Makes writes past a size fail, as they do on a full volume."""
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, before[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)
