"""Other users of this machine, for tests that are marked `root`. Each is only a uid."""

import os
import subprocess
import sys

import pytest

from tests.support.hosts import require_program

OWNER, STRANGER = 61001, 61002


def as_user(uid, *words):
    """The command line that runs `words` as `uid`.

    It may still read every file, since this Python and this checkout may be root's alone.
    """
    if os.geteuid() != 0:
        pytest.skip("only root can switch to another user")
    require_program("setpriv")
    ids = [f"--reuid={uid}", f"--regid={uid}", "--clear-groups"]
    reads = ["--inh-caps=+dac_read_search", "--ambient-caps=+dac_read_search"]
    return ["setpriv", *ids, *reads, "env", "HOME=/nonexistent", *map(str, words)]


def run_as(uid, script, *arguments, **settings):
    """The lines that a Python `script` prints."""
    variables = [f"{name}={value}" for name, value in settings.items()]
    command = as_user(uid, *variables, sys.executable, "-c", script, *arguments)
    return subprocess.check_output(command, text=True).splitlines()
