"""A cluster of task processes on this machine, none of which outlives the one that starts them."""

from __future__ import annotations

import contextlib
import json
import os
import signal
import socket
import subprocess
import sys
import time
from collections.abc import Callable, Mapping
from typing import Self

from tfmini_core.cluster.addresses import Address
from tfmini_core.cluster.spec import ClusterSpec
from tfmini_core.errors import CancelledError, UnavailableError
from tfmini_core.graph.devices import task_name
from tfmini_core.system.cancellation import FIRST_NOTICE_SECONDS, NOTICE_SECONDS, log_wait
from tfmini_tools.launcher.ports import LOOPBACK, Ports
from tfmini_tools.launcher.signals import describe_exit

STOP_SECONDS = 5.0

_POLL_SECONDS = 0.05


class LocalCluster:
    """Has an address for each task of `jobs`, which gives each job's size. `start` runs them."""

    def __init__(self, jobs: Mapping[str, int], master_port: int = 0) -> None:
        if master_port:
            _check_free(Address(LOOPBACK, master_port))
        self._ports = Ports()
        addresses = {
            job: [str(self._ports.reserve()) for _ in range(size)]
            for job, size in jobs.items()
            if size
        }
        if master_port:
            addresses["master"] = [str(Address(LOOPBACK, master_port))]
        self.spec = ClusterSpec(addresses)
        self.processes: dict[tuple[str, int], subprocess.Popen[bytes]] = {}

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    @property
    def tasks(self) -> list[tuple[str, int]]:
        return [(job, index) for job in self.spec.jobs for index in self.spec.task_indices(job)]

    def address(self, job: str, index: int = 0) -> Address:
        return Address.parse(self.spec.task_address(job, index))

    def start(self, is_cancelled: Callable[[], bool] = lambda: False) -> Self:
        """Starts every task, and waits until all are serving."""
        for job, index in self.tasks:
            self.start_task(job, index)
        for job, index in self.tasks:
            self.wait_until_serving(job, index, is_cancelled)
        return self

    def start_task(self, job: str, index: int = 0, env: Mapping[str, str] | None = None) -> None:
        config = {"cluster": self.spec.as_dict(), "task": {"type": job, "index": index}}
        role = job if job in ("master", "ps") else "worker"
        self._kill(self.processes.pop((job, index), None))
        # The kernel closes the pipe however this process ends, and the task then stops. Its own
        # session keeps the terminal's Ctrl-C away from it, so that we stop the tasks in order.
        self.processes[job, index] = subprocess.Popen(
            [sys.executable, "-P", "-m", "tfmini", role, "--stop-with-stdin", "--quiet"],
            stdin=subprocess.PIPE,
            env={**os.environ, **(env or {}), "TF_CONFIG": json.dumps(config)},
            start_new_session=True,
        )

    def wait_until_serving(
        self, job: str, index: int = 0, is_cancelled: Callable[[], bool] = lambda: False
    ) -> None:
        from tfmini_core.rpc.health import check_health

        name, began = task_name(job, index), time.monotonic()
        notice_at = began + FIRST_NOTICE_SECONDS
        while (status := self.processes[job, index].poll()) is None:
            with contextlib.suppress(UnavailableError):
                return check_health(self.address(job, index), timeout=1)
            if is_cancelled():
                raise CancelledError.of(f"stopped while {name} was starting")
            if time.monotonic() > notice_at:
                log_wait(f"{name} to start", began)
                notice_at += NOTICE_SECONDS
            time.sleep(_POLL_SECONDS)
        raise UnavailableError.of(f"{name} did not start: it {describe_exit(status)}")

    def close(self) -> None:
        """Stops every task, by force if it does not go by itself."""
        for process in self.processes.values():
            process.terminate()
            process.send_signal(signal.SIGCONT)
        deadline = time.monotonic() + STOP_SECONDS
        for process in self.processes.values():
            with contextlib.suppress(subprocess.TimeoutExpired):
                process.wait(max(deadline - time.monotonic(), 0))
            self._kill(process)
        self._ports.close()

    @staticmethod
    def _kill(process: subprocess.Popen[bytes] | None) -> None:
        if process is not None and process.stdin is not None:
            process.kill()
            process.wait()
            process.stdin.close()


def _check_free(address: Address) -> None:
    """If another cluster's master had the port, it would pass the health check meant for ours."""
    try:
        socket.create_server((address.host, address.port)).close()
    except OSError as error:
        cause = os.strerror(error.errno or 0).lower()
        fix = "choose another port, or leave out --port to get a free one"
        raise UnavailableError.of(f"cannot listen on {address}: {cause}", fix) from None
