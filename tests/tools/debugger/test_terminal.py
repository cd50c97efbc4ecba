"""`tfmini debug`, driven through a pseudo-terminal as a person would."""

import os
import subprocess
import sys

import pytest

from tests.support.oracle import require

SCRIPT = """\
import sys
import tensorflow as tf
from tensorflow.python import debug as tf_debug

with tf.device("/job:ps" if sys.argv[1:] else ""):
    level = tf.Variable([9.0, 2.5], name="level")
with tf.device("/job:worker/task:1" if sys.argv[1:] else ""):
    root = tf.sqrt(level - 1, name="planted")
loss = tf.reduce_sum(root, name="loss")
drain = tf.assign_sub(level, [1.0, 1.0])
with tf.Session(*sys.argv[1:]) as session:
    session.run(tf.global_variables_initializer())
    for _ in range(5):
        session.run([loss, drain])
    print("finished at", session.run(level), callable(tf_debug.has_inf_or_nan))
"""
PLANTED = 'train.py:8  root = tf.sqrt(level - 1, name="planted")'


class Terminal:
    def __init__(self, folder, *args):
        self.child = require("pexpect").spawn(
            sys.executable,
            ["-m", "tfmini", "debug", *args],
            cwd=folder,
            env={**os.environ, "TERM": "dumb", "INPUTRC": os.devnull},
            encoding="utf-8",
            dimensions=(50, 200),
            timeout=120,
        )

    def until(self, text="\ntfdbg> "):
        self.child.expect_exact(text)
        return self.child.before

    def type(self, keys):
        self.child.send(keys + "\r")
        return self.until()

    def finish(self, keys):
        self.child.send(keys)
        text = self.child.read()
        return text, self.child.wait()


@pytest.fixture
def open_terminal(tmp_path):
    (tmp_path / "train.py").write_text(SCRIPT)
    opened = []
    yield lambda *args: opened.append(Terminal(tmp_path, *args)) or opened[-1]
    for terminal in opened:
        terminal.child.close(force=True)


def test_a_nan_on_a_second_worker_is_traced_to_its_line(open_terminal, start_cluster):
    terminal = open_terminal("train.py", start_cluster(worker=2, ps=1).target())
    assert "Run 1 fetches init" in terminal.until()

    report = terminal.type("run -f has_\t")
    assert "Run 4 " in report and "on 3 tasks" in report
    assert "Sqrt 'planted' made NaN from finite inputs." in report and PLANTED in report
    assert "/job:worker/replica:0/task:1" in report and "[1] is -0.5" in report

    assert "[7.  0.5]" in terminal.type("pt level")
    assert "loss (Sum)" in terminal.type("ni pla\t")
    assert "[7.  0.5]" in terminal.type("\x1b[A\x1b[A")
    text, status = terminal.finish("continue\r")
    assert "finished at [ 4.  -2.5] True" in text and status == 0
    assert "the program ended after 7 runs" in text


def test_a_batch_job_s_dump_is_opened_later_without_the_script(open_terminal, tmp_path):
    command = [sys.executable, "-m", "tfmini", "debug", "--dump", "out", "--only-nan", "train.py"]
    job = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=True)
    assert "finished at" in job.stdout and "dumps written: 1" in job.stderr
    (tmp_path / "train.py").unlink()

    terminal = open_terminal("--open", "out")
    assert "Run 4 " in terminal.until()
    assert PLANTED in terminal.type("nan")
    assert terminal.finish("\x04")[1] == 0
