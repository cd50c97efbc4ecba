"""Child processes that answer one call at a time, so that a crash or a hang costs only that call.

It imports nothing but the standard library, as the parent must be able to say what is missing.
"""

import contextlib
import faulthandler
import json
import os
import select
import subprocess
import sys
import tempfile
import time
import traceback
from collections.abc import Callable
from typing import Any

from benchmarks.checkouts import python_path

GRACE_SECONDS = 2  # for a child that has hung to say where, before it is killed


class Failed(Exception):
    """The call raised an error, or its process died."""


class OutOfTime(Failed):
    pass


class Worker:
    """Runs a module of this package that calls `serve`. It starts on demand and after a crash."""

    def __init__(self, module: str, **environment: str) -> None:
        self._module = f"benchmarks.gpu.{module}"
        self._environment = os.environ | environment | python_path()
        self._process: subprocess.Popen[bytes] | None = None

    def call(self, function: str, *args: object, until: float) -> Any:
        """Arguments and result travel as JSON. `until` is a time of the monotonic clock."""
        seconds = until - time.monotonic()
        if seconds <= 0:
            raise OutOfTime("no time was left to start it")
        process = self._process = self._process or self._start()
        assert process.stdin and process.stdout
        with contextlib.suppress(BrokenPipeError):  # its log says why it died
            process.stdin.write(json.dumps([function, args, seconds]).encode() + b"\n")
        is_ready = select.select([process.stdout], [], [], seconds + GRACE_SECONDS)[0]
        if is_ready and (line := process.stdout.readline()):
            reply = json.loads(line)
            if "error" in reply:
                raise Failed(reply["error"])
            return reply["result"]
        self._log.seek(0)
        log_tail = self._log.read().decode(errors="replace")[-3000:]
        self.close()
        if time.monotonic() >= until:
            raise OutOfTime(f"it was stopped after {seconds:.0f} s\n{log_tail}")
        raise Failed(f"its process died\n{log_tail}")

    def _start(self) -> subprocess.Popen[bytes]:
        self._log = tempfile.TemporaryFile()  # noqa: SIM115 (`close` does)
        return subprocess.Popen(
            [sys.executable, "-m", self._module],
            bufsize=0,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=self._log,
            env=self._environment,
        )

    def close(self) -> None:
        process, self._process = self._process, None
        if process is not None:
            with process, self._log:
                process.kill()


def serve(*functions: Callable[..., object]) -> None:
    """The child's side. It ends when its parent closes the pipe, or a call outlasts its time."""
    by_name = {function.__name__: function for function in functions}
    replies = os.fdopen(os.dup(sys.stdout.fileno()), "w")
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())  # what a library prints is no reply
    faulthandler.enable()
    for line in sys.stdin:
        function, args, seconds = json.loads(line)
        faulthandler.dump_traceback_later(seconds, exit=True)
        try:
            reply = {"result": by_name[function](*args)}
        except AssertionError as error:
            reply = {"error": str(error).strip() or traceback.format_exc(-2)}
        except Exception:
            reply = {"error": traceback.format_exc(-4)}
        faulthandler.cancel_dump_traceback_later()
        print(json.dumps(reply), file=replies, flush=True)
