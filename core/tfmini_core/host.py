"""What this process may use of its machine."""

import contextlib
import functools
import math
import mmap
import os
import sys
from pathlib import Path

from tfmini_core import settings

_CGROUP = Path("/sys/fs/cgroup")


def usable_cores() -> int:
    """`TFMINI_THREADS`, or else the cores that affinity and the container's quota leave us."""
    visible = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    cores = visible or 1
    return settings.positive_integer("TFMINI_THREADS", min(cores, _quota() or cores))


@functools.cache
def usable_bytes() -> int:
    """The machine's memory, or the container's share of it."""
    total = os.sysconf("SC_PHYS_PAGES") * mmap.PAGESIZE
    for name in ("memory.max", "memory/memory.limit_in_bytes"):
        with contextlib.suppress(OSError, ValueError):  # "max" means no limit
            return min(total, int((_CGROUP / name).read_text()))
    return total


def resident_bytes() -> int:
    """The memory that this process has now or, where there is no /proc, the most it has had."""
    try:
        return int(Path("/proc/self/statm").read_text().split()[1]) * mmap.PAGESIZE
    except OSError:
        import resource

        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
        return peak if sys.platform == "darwin" else peak * 1024


def _quota() -> int | None:
    for files in (["cpu.max"], ["cpu/cpu.cfs_quota_us", "cpu/cpu.cfs_period_us"]):
        try:
            quota, period = " ".join((_CGROUP / name).read_text() for name in files).split()
        except (OSError, ValueError):
            continue
        if quota.isdecimal():  # "max" and -1 mean no quota
            return math.ceil(int(quota) / int(period))
    return None
