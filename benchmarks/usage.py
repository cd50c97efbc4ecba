"""What a process holds, read from /proc, and whether it has grown. Linux only."""

import os
from collections.abc import Iterable
from pathlib import Path

Usage = dict[str, list[int]]  # by resource, a figure for each process


def status(pids: Iterable[int], field: str) -> list[int]:
    """A line of each process's status, such as VmRSS (in kB) or Threads."""
    texts = (Path(f"/proc/{pid}/status").read_text() for pid in pids)
    return [int(text.partition(f"{field}:")[2].split()[0]) for text in texts]


def usage(pids: list[int]) -> Usage:
    """Memory leaves out the pages of libraries, which the kernel loads and drops as it likes."""
    sizes = zip(status(pids, "RssAnon"), status(pids, "RssShmem"))
    return {
        "MB": [(own + shared) >> 10 for own, shared in sizes],
        "threads": status(pids, "Threads"),
        "descriptors": [len(os.listdir(f"/proc/{pid}/fd")) for pid in pids],
    }


def growth(before: Usage, after: Usage, slack: dict[str, int]) -> list[str]:
    """A sentence for each resource of which some process has gained more than its slack."""
    return [
        f"{name} grew from {before[name]} to {after[name]}"
        for name, allowed in slack.items()
        if any(new > old + allowed for old, new in zip(before[name], after[name]))
    ]
