"""A progress bar for work that is usually quick, and now and then is not."""

from __future__ import annotations

import sys
from collections.abc import Iterable, Iterator
from typing import TypeVar

from tqdm import tqdm

T = TypeVar("T")

QUIET_SECONDS = 1.0


def with_progress(items: Iterable[T], doing: str, unit: str) -> Iterator[T]:
    """The items. On a terminal, a bar shows while they take long, and then goes."""
    yield from tqdm(items, doing, unit=f" {unit}", delay=QUIET_SECONDS, leave=False, disable=None)


def clear_line() -> None:
    """Call it before printing beside a bar, which comes back by itself."""
    if sys.stderr.isatty():
        print("\r\x1b[K", end="", file=sys.stderr, flush=True)
