"""Runs one task for each of `srun`'s, all of which work out the same spec from their environment.

Slurm has no way to say "the workers are done, so stop the ps". The launchers therefore tell each
other how their tasks ended, through a directory on the file system that holds the checkpoints too.
"""

from __future__ import annotations

import contextlib
import itertools
import os
import re
import shutil
import socket
import threading
import zlib
from collections.abc import Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from tfmini.launcher.job import CHIEF, Job, TaskId, cluster_of
from tfmini.launcher.local import ThisMachine
from tfmini.launcher.output import Output
from tfmini.launcher.policy import Ended, Policy
from tfmini.launcher.supervisor import Events, Supervisor
from tfmini_core.addresses import Address
from tfmini_core.credentials import Credentials
from tfmini_core.host import usable_cores

POLL_SECONDS = 0.5

_FIRST_PORTS = range(20000, 32000)  # below those that Linux hands to outgoing connections


class Step(NamedTuple):
    """What `srun` has started: how many tasks on each host, and which of them this is."""

    name: str
    tasks_by_host: dict[str, int]
    host: str
    place: int

    @classmethod
    def read(cls, environment: Mapping[str, str]) -> Step:
        try:
            hosts = expand_hosts(environment["SLURM_STEP_NODELIST"])
            counts = expand_counts(environment["SLURM_STEP_TASKS_PER_NODE"])
            node, place = int(environment["SLURM_NODEID"]), int(environment["SLURM_LOCALID"])
            name = f"{environment['SLURM_JOB_ID']}.{environment['SLURM_STEP_ID']}"
        except KeyError as missing:
            raise ValueError(
                f"{missing.args[0]} is not set; start this with srun, as in "
                "`srun tfmini launch --slurm train.py`"
            ) from None
        if len(hosts) != len(counts) or node >= len(hosts) or place >= counts[node]:
            raise ValueError(f"Slurm's variables disagree: the hosts {hosts} have {counts} tasks")
        name += f".{environment.get('SLURM_RESTART_COUNT', 0)}"  # a requeued job keeps its id
        return cls(name, dict(zip(hosts, counts)), hosts[node], place)

    def slots(self) -> list[tuple[str, int]]:
        """Each host's first task before any host's second, so that the ps share out the links."""
        slots = [(host, n) for host, count in self.tasks_by_host.items() for n in range(count)]
        return sorted(slots, key=lambda slot: slot[1])


def expand_hosts(text: str) -> list[str]:
    """`a[01-02,7],b` is a01, a02, a7 and b."""
    hosts = []
    for pattern in re.findall(r"(?:[^,\[]|\[[^\]]*\])+", text):
        pieces = re.split(r"\[([^\]]*)\]", pattern)
        choices = [_numbers(piece) if n % 2 else [piece] for n, piece in enumerate(pieces)]
        hosts += ["".join(parts) for parts in itertools.product(*choices)]
    return hosts


def _numbers(ranges: str) -> Iterator[str]:
    for each in ranges.split(","):
        first, _, last = each.partition("-")
        yield from (str(n).zfill(len(first)) for n in range(int(first), int(last or first) + 1))


def expand_counts(text: str) -> list[int]:
    """`2(x3),1` is 2, 2, 2 and 1."""
    runs = re.findall(r"(\d+)(?:\(x(\d+)\))?", text)
    return [int(count) for count, repeats in runs for _ in range(int(repeats or 1))]


class Noticeboard:
    """A file for each task that has ended for good, whose name gives its status."""

    def __init__(self, directory: Path, job: Job, own: TaskId) -> None:
        self._directory = directory
        self._tasks = job.tasks
        self._own = own
        self._closed = threading.Event()
        try:
            directory.mkdir(mode=0o700, exist_ok=True)
        except OSError as error:
            raise ValueError(
                f"cannot make {directory}: {error.strerror}; run srun in a directory that all "
                "nodes share and can write to"
            ) from None

    def post(self, status: int) -> None:
        (self._directory / f"ended.{self._own.job}.{self._own.number}.{status}").touch()

    def relay(self, events: Events) -> None:
        """Turns the others' notices into events, until this is closed."""
        known = {self._own}
        while not self._closed.wait(POLL_SECONDS):
            with contextlib.suppress(OSError):  # a network file system may falter and come back
                for notice in self._directory.glob("ended.*"):
                    _, job, number, status = notice.name.split(".")
                    if (task := TaskId(job, int(number))) not in known:
                        known.add(task)
                        events.put(Ended(task, int(status), final=True))

    def close(self) -> None:
        """The last launcher to leave removes the directory."""
        self._closed.set()
        with contextlib.suppress(OSError):
            (self._directory / f"left.{self._own.job}.{self._own.number}").touch()
            if len(list(self._directory.glob("left.*"))) == len(self._tasks):
                shutil.rmtree(self._directory)


def launch_under_srun(job: Job, workers: int | None, port: int | None) -> int:
    """`workers` is what the user said, if anything: they are all of srun's tasks but the ps."""
    step = Step.read(os.environ)
    slots = step.slots()
    job = replace(job, workers=len(slots) - job.ps)
    if job.workers < 1 or workers not in (None, job.workers):
        raise ValueError(
            f"srun has started {len(slots)} tasks, but --ps and --workers need "
            f"{job.ps + (workers or 1)}; change --ntasks"
        )
    if not Credentials.from_environment().are_required:
        raise ValueError(
            "the tasks need a secret to share; before srun, run "
            "`export TFMINI_TOKEN=$(head -c 32 /dev/urandom | base64)`"
        )
    # Each step has ports of its own, since several may share a node.
    port = port or _FIRST_PORTS[zlib.crc32(step.name.encode()) % len(_FIRST_PORTS)]
    addresses = {task: Address(host, port + n) for task, (host, n) in zip(job.tasks, slots)}
    own, cluster = job.tasks[slots.index((step.host, step.place))], cluster_of(addresses)
    cores = int(os.environ.get("SLURM_CPUS_PER_TASK", 0)) or max(
        usable_cores() // step.tasks_by_host[step.host], 1
    )
    output = Output(job)
    if len(step.tasks_by_host) > 1 and _is_alias_of_loopback(step.host):
        output.say(f"{step.host} means loopback here: correct that in /etc/hosts", "warning")
    if own == CHIEF:
        output.say(f"to watch the job, with its token: tfmini status {addresses[own]}")
    site = ThisMachine(
        job, cluster, {own: job.environment(own, cluster, cores, step.place)}, output
    )

    with contextlib.closing(Noticeboard(Path(f".tfmini-{step.name}"), job, own)) as board:

        def tell_the_others(ended: Ended, policy: Policy) -> None:
            if ended.task == own:
                failure = policy.failure
                board.post(failure.status if failure and failure.task == own else ended.status)

        threading.Thread(target=board.relay, args=(site.events,), daemon=True).start()
        supervisor = Supervisor(job, site, output, tell_the_others)
        status = supervisor.run()
        if not supervisor.policy.is_over:  # a signal has stopped this task, perhaps alone
            board.post(status)
        return status


def _is_alias_of_loopback(host: str) -> bool:
    try:
        found = socket.gethostbyname(host)
    except OSError:
        return False  # the task will say so when it tries to listen
    return found != host and found.startswith("127.")
