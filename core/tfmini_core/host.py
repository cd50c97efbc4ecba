"""What this process may use of its machine."""

import math
import os
from pathlib import Path

from tfmini_core import settings

_CGROUP = Path("/sys/fs/cgroup")


def usable_cores() -> int:
    """`TFMINI_THREADS`, or else the cores that affinity and the container's quota leave us."""
    visible = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    cores = visible or 1
    return settings.positive_integer("TFMINI_THREADS", min(cores, _quota() or cores))


def _quota() -> int | None:
    for files in (["cpu.max"], ["cpu/cpu.cfs_quota_us", "cpu/cpu.cfs_period_us"]):
        try:
            quota, period = " ".join((_CGROUP / name).read_text() for name in files).split()
        except (OSError, ValueError):
            continue
        if quota.isdecimal():  # "max" and -1 mean no quota
            return math.ceil(int(quota) / int(period))
    return None
