import json
import os
import re
import signal
import subprocess
import sys
from contextlib import contextmanager

import pytest
from click.testing import CliRunner

import tfmini as tf
from tests.support.cluster import is_gone, wait_until
from tfmini_tools.cli import COMMANDS, main


def invoke(*arguments, **env):
    return CliRunner().invoke(main, arguments, env={"TF_CONFIG": None, **env})


@contextmanager
def running(*arguments):
    command = [sys.executable, "-m", "tfmini", *arguments]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen(command, text=True, **pipes) as process:
        try:
            yield process
        finally:
            process.kill()


@pytest.mark.parametrize("name", COMMANDS)
def test_every_command_has_help(name):
    assert re.search(rf"^  {name} +[A-Z].*[^.]\.$", invoke("--help").output, re.MULTILINE)
    assert invoke(name, "--help").output.startswith("Usage:")


@pytest.mark.parametrize(
    ("arguments", "config", "cause"),
    [
        (["ps"], None, "there is no cluster"),
        (["ps", "--cluster", "absent.json"], None, "No such file"),
        (["ps", "--cluster", "a", "--ps-hosts", "a:1"], None, "not both"),
        (["ps", "--ps-hosts", "nowhere"], None, "host:port"),
        (["ps", "--worker-hosts", "127.0.0.1:0"], None, "no job 'ps'"),
        (["worker", "--worker-hosts", "127.0.0.1:0,127.0.0.1:0"], None, "give an index"),
        (["master", "--worker-hosts", "127.0.0.1:0"], None, "give --listen"),
        (["worker"], '{"cluster": {"ps": ["127.0.0.1:0"]}, "task": {"type": "ps"}}', "tfmini ps"),
        (["worker"], "{oops", "cannot use TF_CONFIG"),
        (["health", "nowhere"], None, "host:port"),
        (["cluster", "--workers", "two"], None, "'two' is not a whole number"),
        (["cluster", "--workers", "0"], None, "x>=1"),
        (["lanch"], None, "Did you mean `tfmini launch`?"),
        (["help", "run"], None, "Did you mean `tfmini run --help`?"),
        (["train.py", "--steps=3"], None, "Did you mean `tfmini run train.py --steps=3`?"),
        (["train.py", "profile"], None, "Did you mean `tfmini profile train.py`?"),
    ],
)
def test_a_mistake_is_a_usage_error_with_its_cause(arguments, config, cause):
    result = invoke(*arguments, TF_CONFIG=config)
    assert result.exit_code == 2
    assert cause in result.output


def test_tasks_start_from_a_file_or_flags_and_stop_when_told(start_servers, tmp_path):
    cluster = start_servers(started=False, worker=1, ps=1)
    worker, ps = (str(cluster.address(job)) for job in ("worker", "ps"))
    (tmp_path / "cluster.json").write_text(json.dumps(cluster.spec.as_dict()))
    with (
        running("ps", "--cluster", str(tmp_path / "cluster.json")) as ps_process,
        running("worker", "--worker_hosts", worker, "--ps_hosts", ps) as worker_process,
    ):
        assert f"is serving at grpc://{ps}" in ps_process.stderr.readline()
        assert invoke("health", ps).exit_code == 0
        assert "already in use" in invoke("ps", "--ps-hosts", ps).output
        with tf.device("/job:ps"):
            variable = tf.Variable(tf.zeros([250_000]))
        with tf.Session(f"grpc://{worker}") as session:
            session.run(variable.initializer)
            ps_process.terminate()
            assert "1 variable (1.0 MB)" in ps_process.communicate(timeout=60)[1]
            assert invoke("stop", worker).exit_code == 0
            worker_process.wait(60)
    assert (ps_process.returncode, worker_process.returncode) == (0, 0)
    result = invoke("health", ps)
    assert result.exit_code == 1
    assert f"cannot reach {ps}" in result.output


@pytest.mark.parametrize(
    "ending", ["ctrl-c", "killed", pytest.param("task dies", marks=pytest.mark.slow)]
)
def test_a_cluster_serves_and_leaves_nothing_behind(tmp_path, ending):
    spec = tmp_path / "spec.json"
    with running("cluster", "--workers", "1", "--ps", "0", "--write-spec", str(spec)) as process:
        target = process.stdout.readline().strip()
        pids = [int(process.stderr.readline().split()[-1]) for _ in range(2)]
        assert target == f"grpc://{json.loads(spec.read_text())['master'][0]}"
        with tf.Session(target) as session:
            assert session.list_devices()[0].name.startswith("/job:worker")
            assert session.run(tf.constant(2) * 3) == 6
            if ending == "task dies":
                os.kill(pids[1], signal.SIGKILL)
            else:
                process.send_signal(signal.SIGINT if ending == "ctrl-c" else signal.SIGKILL)
            complaints = process.communicate(timeout=60)[1]
    wait_until(lambda: all(map(is_gone, pids)))
    assert process.returncode == {"ctrl-c": 0, "killed": -signal.SIGKILL, "task dies": 1}[ending]
    assert "Traceback" not in complaints
    assert ("task:0 was killed by SIGKILL" in complaints) == (ending == "task dies")


def test_a_cluster_does_not_pass_off_another_as_its_own(start_servers):
    taken = start_servers(worker=1).address("worker")
    result = invoke("cluster", "--port", str(taken.port))
    assert result.exit_code == 1
    assert "address already in use" in result.output
    assert "grpc://" not in result.output


def test_the_demo_reproduces_the_published_rows_across_processes():
    result = invoke("demo")
    assert result.exit_code == 0, result.output
    assert "21 of 21 rows match" in result.output
    assert re.search(r"job:ps.*\n +runs .*2 ApplyGradientDescent", result.output)
    pids = re.findall(r"pid (\d+)", result.output)
    assert len(pids) == 4
    assert all(map(is_gone, pids))
