"""Deals out a machine's GPUs among its workers, by the names that `CUDA_VISIBLE_DEVICES` takes.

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


class Demand(NamedTuple):
    """What the workers that see the same cards want of them."""

    gpus: int  # for each
    workers: int
    fix: str  # how to have enough

    @property
    def total(self) -> int:
        return self.gpus * self.workers

    def unmet(self, cause: str, fix: str = "") -> ValueError:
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


def deal(
    demand: Demand,
    environment: Mapping[str, str],
    warn: Callable[[str], object],
    rank: int | None = None,
) -> list[list[str]]:
    """Each worker's cards, which are known to work. With `rank`, only that worker's are opened."""
    if not demand.total:
        return [[] for _ in range(demand.workers)]
    names = listed(environment)
    if names is None:
        count = _count_cards(demand, environment, warn)
        if count < demand.total:
            raise demand.unmet(f"this machine has {count}")
        return _shares(demand, [*map(str, range(count))])
    if len(names) < demand.total:
        raise demand.unmet(f"{VISIBLE_GPUS} is {environment[VISIBLE_GPUS]!r}")
    shares = _shares(demand, names)
    groups = shares if rank is None else [shares[rank]]
    if not any(name.startswith("MIG-") for name in names):  # a process sees one of those at most
        groups = [[name for share in groups for name in share]]
    for group in groups:
        text = ",".join(group)
        count = _count_cards(demand, {**environment, VISIBLE_GPUS: text}, warn)
        if count < len(group):
            cause = f"only {count} of the cards {text} in {VISIBLE_GPUS} can be opened"
            raise demand.unmet(cause, "list there only cards that `nvidia-smi -L` shows")
    return shares


def _shares(demand: Demand, names: list[str]) -> list[list[str]]:
    return [names[first : first + demand.gpus] for first in range(0, demand.total, demand.gpus)]


def _count_cards(
    demand: Demand, environment: Mapping[str, str], warn: Callable[[str], object]
) -> int:
    """Those that a task with this environment would have. If that is none, it raises with why."""
    pipe, waited, patience = subprocess.PIPE, 0.0, FIRST_NOTICE_SECONDS
    with subprocess.Popen(
        PROBE, stdin=subprocess.DEVNULL, stdout=pipe, stderr=pipe, env=environment
    ) as probe:
        try:
            while True:
                try:
                    answer, complaints = probe.communicate(timeout=patience)
                    break
                except subprocess.TimeoutExpired:
                    waited, patience = waited + patience, NOTICE_SECONDS
                    warn(f"still waiting for JAX to count the GPUs ({waited:.0f} s so far)")
        finally:
            probe.kill()
    if probe.returncode:
        last_words = complaints.decode(errors="replace").strip().rpartition("\n")[2]
        cause = f"the process that opened the cards {describe_exit(probe.returncode)}"
        raise demand.unmet(
            f"{cause} ({last_words})" if last_words else cause, "check that nvidia-smi works"
        )
    count, why_none, fix = json.loads(answer.splitlines()[-1])
    if not count:
        raise demand.unmet(why_none, fix)
    return int(count)
