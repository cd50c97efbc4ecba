"""The Ray actor that holds one task's cores, GPUs and port on a node, and runs its process there.

The actor dies with the launcher that owns it, and the task's process with the actor.
"""

from __future__ import annotations

import json
import os
import tempfile
import threading
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from queue import Empty, SimpleQueue
from typing import TypeAlias

from tfmini_core.cluster import address_file
from tfmini_core.cluster.addresses import Address
from tfmini_core.cluster.spec import ClusterSpec
from tfmini_tools.launcher import credentials, gpus, sealing
from tfmini_tools.launcher.events import Exited, TaskEvent
from tfmini_tools.launcher.job import VISIBLE_GPUS, TaskId, TrainingJob
from tfmini_tools.launcher.ports import Ports
from tfmini_tools.launcher.process import Stream, TaskProcess

Update: TypeAlias = tuple[Stream, str] | TaskEvent  # the first is a line of output

POLL_SECONDS = 1.0


def seal(
    settings: Mapping[str, str], certificates: credentials.CredentialFiles, public_key: bytes
) -> bytes:
    """What `TaskHost.set_secrets` takes. Ray's own connections are in clear by default."""
    texts = {name: data.decode() for name, data in certificates.items()}
    return sealing.seal(json.dumps([settings, texts]).encode(), public_key)


class TaskHost:
    """Its methods are called from several threads, since `poll` blocks."""

    def __init__(self) -> None:
        from ray import get_gpu_ids
        from ray.util import get_node_ip_address

        self._cards = [*map(str, get_gpu_ids())]
        self._has_opened_cards = False
        self._ports = Ports()
        self._address = self._ports.reserve(get_node_ip_address())
        self._scratch = tempfile.TemporaryDirectory(prefix="tfmini-task-")
        self._address_file = Path(self._scratch.name, "cluster.json")
        self._lock = threading.Lock()
        self._version = 0
        self._updates: SimpleQueue[Update] = SimpleQueue()
        self._process: TaskProcess | None = None
        self._receiver = sealing.Receiver()
        self._settings = {address_file.VARIABLE: str(self._address_file)}

    def describe(self) -> tuple[Address, list[str], bytes]:
        """The task's address and GPUs, and the key to seal its secrets with."""
        return self._address, self._cards, self._receiver.public_key

    def set_secrets(self, sealed: bytes) -> None:
        settings, certificates = json.loads(self._receiver.open(sealed))
        if certificates:
            folder = Path(self._scratch.name)
            credentials.write({name: text.encode() for name, text in certificates.items()}, folder)
            settings |= credentials.tls_settings(folder)
        self._settings = settings | self._settings

    def announce(self, version: int, cluster: ClusterSpec) -> None:
        with self._lock:
            if version > self._version:  # Ray keeps no order among an actor's threads
                self._version = version
                address_file.announce(self._address_file, cluster)

    def start(self, job: TrainingJob, task: TaskId, cluster: ClusterSpec, directory: str) -> None:
        try:
            self._check_node(os.path.join(directory, job.script))
        except ValueError as error:
            self._updates.put(("stderr", str(error)))
            self._updates.put(Exited(task, 2))
            return
        own = job.environment(task, cluster, 1, job.tasks.index(task), self._cards)
        self._process = TaskProcess(
            task,
            job.command(task, cluster),
            self._settings | own,
            lambda stream, text: self._updates.put((stream, text)),
            self._updates.put,
            directory,
        )

    def _check_node(self, script: str) -> None:
        """Ray's GPUs are only a count, which says nothing of the driver or of the gpu extra."""
        host = self._address.host
        if not os.path.exists(script):
            raise ValueError(f"{host} has no {script}; put it where every node finds it")
        if self._cards and not self._has_opened_cards:
            request = gpus.GpuRequest(len(self._cards), 1, f"correct Ray's --num-gpus on {host}")
            environment = {**os.environ, **self._settings, VISIBLE_GPUS: ",".join(self._cards)}
            gpus.assign(request, environment, lambda text: self._updates.put(("stderr", text)))
            self._has_opened_cards = True

    def poll(self) -> list[Update]:
        """All that has happened since the last call, after a short wait if nothing has."""
        found = []
        with suppress(Empty):
            found.append(self._updates.get(timeout=POLL_SECONDS))
            found += [self._updates.get_nowait() for _ in range(self._updates.qsize())]
        return found

    def send_signal(self, number: int) -> None:
        if self._process is not None:
            self._process.send_signal(number)

    def close(self) -> None:
        self._scratch.cleanup()
