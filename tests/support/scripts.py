"""Runs a program in a process of its own, for what would harm the one that runs the tests."""

import contextlib
import os
import signal
import subprocess
import sys
import textwrap


def run_python(*parts, **env):
    """Its stdout and stderr. It must succeed, and nothing that it starts outlives it."""
    command = [sys.executable, "-c", "\n".join(map(textwrap.dedent, parts))]
    options = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
    with subprocess.Popen(
        command, env=os.environ | env, start_new_session=True, **options
    ) as process:
        try:
            output, _ = process.communicate(timeout=200)
        finally:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
    assert process.returncode == 0, output
    return output
