"""Reading event files back."""

import os
from collections.abc import Iterator

from tfmini_core.proto.summary_pb2 import Event

__all__ = ["summary_iterator"]


def summary_iterator(path: str | os.PathLike[str]) -> Iterator[Event]:
    """The events of one file. Once it has ended, iterating again gives those written since."""
    from tfmini_core.formats.events import read_events

    return read_events(path)
