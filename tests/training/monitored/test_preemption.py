import signal
import subprocess
import sys
from pathlib import Path

import pytest

import tfmini as tf
from tests.support.cluster import PATIENCE_SECONDS


def preempt(folder, then):
    """The script's exit status, its output, and the step of its newest checkpoint."""
    command = [sys.executable, Path(__file__).with_name("preempted.py"), folder, then]
    done = subprocess.run(command, capture_output=True, text=True, timeout=PATIENCE_SECONDS)
    assert "Traceback" not in done.stderr
    return done.returncode, done.stdout, tf.train.load_variable(str(folder), "global_step")


@pytest.mark.parametrize(
    ("then", "saved"), [("between steps", 3), ("slow", 4), ("blocked", 3), ("supervisor", 3)]
)
def test_sigterm_saves_and_runs_no_more_of_the_script(tmp_path, then, saved):
    assert preempt(tmp_path, then) == (143, "trained", saved)


def test_a_scripts_own_handler_is_left_alone(tmp_path):
    assert preempt(tmp_path, "own handler") == (7, "trained, and unwound", 0)


def test_sigterm_is_as_it_was_once_the_session_has_closed(tmp_path):
    assert preempt(tmp_path, "closed") == (-signal.SIGTERM, "trained, and left the loop", 3)


def test_a_forked_child_saves_nothing(tmp_path):
    status, _, saved = preempt(tmp_path, "child")
    assert (status, saved) == (signal.SIGTERM, 0)
