"""The task processes that the fuzzer starts, and what it watches of them. Linux only."""

from __future__ import annotations

import json
import os
import resource
import secrets
import subprocess
import sys
import time
from pathlib import Path

from tfmini_core.cluster.credentials import Credentials
from tfmini_core.errors import OpError
from tfmini_core.rpc.endpoints import Channel
from tfmini_core.rpc.health import check_health
from tfmini_tools.launcher.ports import Ports

MEMORY_CAP = 6 << 30  # the kernel refuses a task more, so a finding cannot take the machine down
START_SECONDS = 60

_ROLES = [("worker", 0), ("worker", 1), ("ps", 0)]
INTERPRETED, COMPILED, PS = range(3)


class Tasks:
    """They listen on loopback behind a new token, and can touch only `folder`."""

    def __init__(self, folder: Path) -> None:
        self.credentials = Credentials(secrets.token_hex(16))
        self._folder = folder
        self._ports = Ports()
        self.addresses = [self._ports.reserve() for _ in _ROLES]
        self.channels: list[Channel] = []
        self.processes: list[subprocess.Popen[bytes]] = []
        (folder / "root").mkdir()
        (folder / "root" / "data").write_text("a,1\nb,2\n")

    def start(self) -> None:
        self.stop()
        self.processes = [self._spawn(number) for number in range(len(_ROLES))]
        deadline = time.monotonic() + START_SECONDS
        for address in self.addresses:
            while True:
                try:
                    check_health(address, 1)
                    break
                except OpError:
                    if time.monotonic() > deadline:
                        raise
                    time.sleep(0.05)
        self.channels = [Channel(address, self.credentials) for address in self.addresses]

    def _spawn(self, number: int) -> subprocess.Popen[bytes]:
        job, index = _ROLES[number]
        *workers, ps = map(str, self.addresses)
        config = {"cluster": {"worker": workers, "ps": [ps]}, "task": {"type": job, "index": index}}
        env = {name: value for name, value in os.environ.items() if not name.startswith("TFMINI_")}
        env |= {
            "TF_CONFIG": json.dumps(config),
            "TFMINI_TOKEN": self.credentials.token,
            "TFMINI_FILE_ROOTS": str(self._folder / "root"),
            "TFMINI_CACHE_DIR": str(self._folder / "cache"),
            "TFMINI_JIT": str(int(number == COMPILED)),
            "TFMINI_LEASE_SECONDS": "1",
            "TFMINI_MAX_TENSOR_BYTES": "8M",
            "TFMINI_MAX_PADDING_BYTES": "8M",
            "TFMINI_MAX_STEP_BYTES": "64M",
        }
        command = [sys.executable, "-X", "faulthandler", "-m", "tfmini", job, "--stop-with-stdin"]
        with open(self._folder / f"{number}.log", "wb") as log:
            process = subprocess.Popen(
                command,
                stdin=subprocess.PIPE,
                stdout=log,
                stderr=log,
                env=env,
                cwd=self._folder / "root",
                start_new_session=True,
            )
        resource.prlimit(process.pid, resource.RLIMIT_DATA, (MEMORY_CAP, MEMORY_CAP))
        resource.prlimit(process.pid, resource.RLIMIT_CORE, (0, 0))
        return process

    def stop(self) -> None:
        for channel in self.channels:
            channel.close()
        for process in self.processes:
            process.kill()
            process.communicate()
        self.channels, self.processes = [], []

    def log_tail(self, number: int) -> str:
        return (self._folder / f"{number}.log").read_text(errors="replace")[-6000:]

    @property
    def pids(self) -> list[int]:
        return [process.pid for process in self.processes]
