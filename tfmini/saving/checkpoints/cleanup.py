"""Cleaning up the files that a killed save leaves behind.

While a checkpoint is being written or removed, a marker file lies beside it, locked by the process
at work. The lock dies with that process, so an unlocked marker means that nobody will finish the
job. Markers only serve to free disk space, so a failure to write one does not fail the save.
"""

import fcntl
import os
import re
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress

from tfmini.saving.checkpoints.nodes import STAGING_SUFFIX
from tfmini_core.formats.files import names_in

_MARKER = ".unfinished"
_STAGED_FILE = re.compile(r"part-\d+-of-\d+\.(index|data-).*|\.tfmini-partial-.*")


@contextmanager
def marked(prefix: str, list_name: str) -> Iterator[None]:
    """Marks a checkpoint as in progress. `list_name` is the state file to list it in, if any."""
    with ExitStack() as stack:
        with suppress(OSError):
            marker = stack.enter_context(open(prefix + _MARKER, "wb", buffering=0))
            fcntl.flock(marker, fcntl.LOCK_SH | fcntl.LOCK_NB)
            marker.write(os.fsencode(list_name))
        try:
            yield
        except Exception:
            _unmark(prefix)
            raise
        # Ctrl-C skips this on purpose, so that the next save cleans up.
        _unmark(prefix)


@contextmanager
def abandoned(stem: str, list_name: str) -> Iterator[list[str]]:
    """The prefixes under `stem` that a killed process was to put in this list, or to remove.

    Their markers go once the block has ended without an error.
    """
    folder, name = os.path.split(stem)
    is_marker = re.compile(rf"{re.escape(name)}(-+\d+)?{re.escape(_MARKER)}").fullmatch
    found: dict[str, str] = {}
    for file_name in filter(is_marker, names_in(folder)):
        prefix = os.path.join(folder, file_name.removesuffix(_MARKER))
        with suppress(OSError), open(prefix + _MARKER, "r+b") as marker:
            fcntl.flock(marker, fcntl.LOCK_EX | fcntl.LOCK_NB)
            found[prefix] = os.fsdecode(marker.read(1024))
            clear_staging(prefix)
    yield [prefix for prefix, owner in found.items() if owner and owner == list_name]
    for prefix, owner in found.items():
        if owner in ("", list_name):
            _unmark(prefix)


def clear_staging(prefix: str) -> None:
    """Removes the shards that were waiting to be joined into this checkpoint."""
    folder = prefix + STAGING_SUFFIX
    with suppress(OSError):
        for name in filter(_STAGED_FILE.fullmatch, os.listdir(folder)):
            os.unlink(os.path.join(folder, name))
        os.rmdir(folder)


def _unmark(prefix: str) -> None:
    with suppress(OSError):
        os.unlink(prefix + _MARKER)
