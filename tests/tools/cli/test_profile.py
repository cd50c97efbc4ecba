import os
import subprocess
import sys

import pytest

SCRIPT = """
import os, signal, sys
import tensorflow as tf
x = tf.Variable(tf.ones([300, 300]))
step = x.assign(tf.tanh(tf.matmul(x, x, name="square"))).op
with tf.Session() as session:
    session.run(x.initializer)
    for _ in range(12):
        session.run(step)
os.chdir("/")
exec(sys.argv[1])
"""


def profile(folder, script, *args):
    (folder / "train.py").write_text(script)
    command = [sys.executable, "-m", "tfmini", "profile", *args]
    env = {**os.environ, "TFMINI_JIT": "1"}
    return subprocess.run(command, cwd=folder, env=env, capture_output=True, text=True)


@pytest.mark.parametrize(
    ("ending", "status"), [("sys.exit(3)", 3), ("signal.raise_signal(signal.SIGTERM)", -2)]
)
def test_the_report_is_written_however_the_script_ends(tmp_path, ending, status):
    done = profile(tmp_path, SCRIPT, "train.py", ending)
    assert done.returncode == status
    assert "Assign ran 12 times" in done.stderr
    assert "Compiled code did 100% of the computing" in done.stderr
    assert 'tf.matmul(x, x, name=\\"square\\")' in (tmp_path / "profile.html").read_text()


def test_nothing_to_report_or_nowhere_to_put_it(tmp_path):
    assert "ran no step" in profile(tmp_path, "pass", "train.py").stderr
    refused = profile(tmp_path, "print('ran')", "-o", "no/such.html", "train.py")
    assert "cannot write in" in refused.stderr
    assert not refused.stdout
