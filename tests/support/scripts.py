"""Runs a program in a process of its own, for what would harm the one that runs the tests."""

import contextlib
import os
import signal
import subprocess
import sys
import textwrap

import pytest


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


@pytest.fixture
def run(tmp_path):
    """Writes a script to `tmp_path`, and runs it there with `tfmini run`."""

    def run(source, *args, command=("-m", "tfmini", "run"), **options):
        (tmp_path / "script.py").write_text(textwrap.dedent(source))
        line = [sys.executable, *command, "script.py", *args]
        return subprocess.run(
            line, cwd=tmp_path, capture_output=True, text=True, timeout=120, **options
        )

    return run
