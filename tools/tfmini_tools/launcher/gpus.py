"""Assigns a machine's GPUs to its workers, by the names that `CUDA_VISIBLE_DEVICES` takes.

Cards are opened only in a short child process. A launcher that opened one itself would hold a CUDA
context, and some of the card's memory, for as long as its job runs.
"""

from __future__ import annotations

import json
import subprocess
import sys
from collections.abc import Callable, Mapping
from typing import NamedTuple

from tfmini_core.system.cancellation import FIRST_NOTICE_SECONDS, NOTICE_SECONDS
from tfmini_tools.launcher.job import VISIBLE_GPUS
from tfmini_tools.launcher.signals import describe_exit

PROBE = [sys.executable, "-P", "-m", "tfmini_tools.launcher.gpu_probe"]


class GpuRequest(NamedTuple):
    """The GPUs that are needed by the workers which share one set of visible cards."""

    gpus: int  # for each worker
    workers: int
    fix: str  # the advice to give if there are too few

    @property
    def total(self) -> int:
        return self.gpus * self.workers

    def error(self, cause: str, fix: str = "") -> ValueError:
        workers = f" for {self.workers} workers" if self.workers > 1 else ""
        need = f"--gpus {self.gpus} needs {self.total} GPU{'s' * (self.total > 1)}{workers}"
        return ValueError(f"{need}, but {cause}; {fix or self.fix}")


def listed(environment: Mapping[str, str]) -> list[str] | None:
    """The numbers or UUIDs that a process is confined to, if it is."""
    if VISIBLE_GPUS not in environment:
        return None
    names = (name.strip() for name in environment[VISIBLE_GPUS].split(","))
    return [*dict.fromkeys(filter(None, names))]


def describe(cards: str) -> str:
    """For the end of the line that says where a task is."""
    return f", GPU{'s' * (',' in cards)} {cards}" if cards else ""


def assign(
    request: GpuRequest,
    environment: Mapping[str, str],
    warn: Callable[[str], object],
    rank: int | None = None,
) -> list[list[str]]:
    """Each worker's cards, which are known to work. With `rank`, only that worker's are opened."""
    if not request.total:
        return [[] for _ in range(request.workers)]
    names = listed(environment)
    if names is None:
        count = _count_cards(request, environment, warn)
        if count < request.total:
            raise request.error(f"this machine has {count}")
        return _shares(request, [*map(str, range(count))])
    if len(names) < request.total:
        raise request.error(f"{VISIBLE_GPUS} is {environment[VISIBLE_GPUS]!r}")
    shares = _shares(request, names)
    groups = shares if rank is None else [shares[rank]]
    if not any(name.startswith("MIG-") for name in names):  # a process can open only one MIG slice
        groups = [[name for share in groups for name in share]]
    for group in groups:
        text = ",".join(group)
        count = _count_cards(request, {**environment, VISIBLE_GPUS: text}, warn)
        if count < len(group):
            cause = f"only {count} of the cards {text} in {VISIBLE_GPUS} can be opened"
            raise request.error(cause, "list there only cards that `nvidia-smi -L` shows")
    return shares


def _shares(request: GpuRequest, names: list[str]) -> list[list[str]]:
    return [names[first : first + request.gpus] for first in range(0, request.total, request.gpus)]


def _count_cards(
    request: GpuRequest, environment: Mapping[str, str], warn: Callable[[str], object]
) -> int:
    """How many GPUs a task with this environment would have. Raises, with the cause, for none."""
    pipe, waited, timeout = subprocess.PIPE, 0.0, FIRST_NOTICE_SECONDS
    with subprocess.Popen(
        PROBE, stdin=subprocess.DEVNULL, stdout=pipe, stderr=pipe, env=environment
    ) as probe:
        try:
            while True:
                try:
                    answer, stderr = probe.communicate(timeout=timeout)
                    break
                except subprocess.TimeoutExpired:
                    waited, timeout = waited + timeout, NOTICE_SECONDS
                    warn(f"still waiting for JAX to count the GPUs ({waited:.0f} s so far)")
        finally:
            probe.kill()
    if probe.returncode:
        last_line = stderr.decode(errors="replace").strip().rpartition("\n")[2]
        cause = f"the process that opened the cards {describe_exit(probe.returncode)}"
        raise request.error(
            f"{cause} ({last_line})" if last_line else cause, "check that nvidia-smi works"
        )
    count, why_none, fix = json.loads(answer.splitlines()[-1])
    if not count:
        raise request.error(why_none, fix)
    return int(count)
