"""Starting and stopping tasks: scenarios S1 to S6."""

import json
import logging
import os
import socket
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

import tfmini as tf
from tests.support.cluster import wait_until
from tfmini_core.cluster.addresses import Address
from tfmini_core.rpc.health import check_health
from tfmini_core.system import cancellation


def counter(device="/job:ps"):
    with tf.device(device):
        variable = tf.Variable(5)
    return variable, tf.assign_add(variable, 1)


def test_s1_a_worker_waits_for_a_late_ps_and_says_so(start_servers, caplog, monkeypatch):
    monkeypatch.setattr(cancellation, "FIRST_NOTICE_SECONDS", 0.05)
    monkeypatch.setattr(cancellation, "NOTICE_SECONDS", 0.05)
    caplog.set_level(logging.WARNING, "tfmini")
    cluster = start_servers(started=False, worker=2, ps=1)  # worker 1 never comes
    cluster.restart("worker")
    variable, _ = counter()
    notice = f"/job:ps/replica:0/task:0 at {cluster.address('ps')}"
    with ThreadPoolExecutor() as pool, tf.Session(cluster.target()) as session:
        assert session.run(tf.constant(2) + 2) == 4
        first_step = pool.submit(session.run, variable.initializer)
        wait_until(lambda: caplog.text.count(notice) >= 2)
        cluster.restart("ps")
        first_step.result(60)
        assert session.run(variable) == 5
    assert "/job:worker/replica:0/task:1" not in caplog.text


@pytest.mark.parametrize("target", ["target", "remote_target"])
def test_s2_a_timeout_ends_the_wait_and_names_the_ps(start_servers, target):
    cluster = start_servers(started=False, worker=1, ps=1)
    cluster.restart("worker")
    variable, _ = counter()
    config = tf.ConfigProto(operation_timeout_in_ms=1000)
    with (
        pytest.raises(tf.errors.DeadlineExceededError, match="/job:ps/replica:0/task:0 at 127"),
        tf.Session(getattr(cluster, target)(), config=config) as session,
    ):
        session.run(variable)


def test_a_timeout_ends_the_wait_for_a_master(start_servers):
    address = start_servers(started=False, worker=1).address("worker")
    config = tf.ConfigProto(operation_timeout_in_ms=100)
    with (
        pytest.raises(tf.errors.DeadlineExceededError, match=f"the master at {address}"),
        tf.Session(address.target, config=config) as session,
    ):
        session.run(tf.constant(1))


def test_s3_the_chief_stops_a_ps_that_sits_in_join(start_servers):
    cluster = start_servers(started=False, worker=1, ps=1)
    cluster.restart("worker")
    script = "import json, sys, tfmini as tf; tf.train.Server(json.loads(sys.argv[1]), 'ps').join()"
    command = [sys.executable, "-c", script, json.dumps(cluster.spec.as_dict())]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as ps:
        try:
            variable, _ = counter()
            with tf.Session(cluster.target()) as session:
                session.run(variable.initializer)
                tf.train.stop_server(cluster.spec.task_address("ps", 0))
                assert ps.communicate(timeout=60) == (None, "")
        finally:
            ps.kill()
    assert ps.returncode == 0
    with pytest.raises(tf.errors.UnavailableError, match=str(cluster.address("ps"))):
        tf.train.stop_server(cluster.spec.task_address("ps", 0))


def test_s3_stop_ends_join_and_frees_the_port_the_variables_and_the_threads():
    before = set(threading.enumerate())
    server = tf.train.Server.create_local_server()
    variable, _ = counter("")
    with ThreadPoolExecutor() as pool, tf.Session(server.target) as session:
        session.run(variable.initializer)
        joined = pool.submit(server.join)
        server.stop()
        joined.result(60)
        with pytest.raises(tf.errors.AbortedError):
            session.run(variable)
    with pytest.raises(tf.errors.FailedPreconditionError, match="stopped"):
        server.start()
    with (
        tf.train.Server({"localhost": [server.target]}) as again,
        tf.Session(again.target) as session,
        pytest.raises(tf.errors.FailedPreconditionError, match="uninitialized"),
    ):
        session.run(variable)
    wait_until(lambda: {t.name for t in set(threading.enumerate()) - before} <= {"tfmini-timers"})


@pytest.mark.parametrize("host", ["127.0.0.1", "localhost"])
def test_s4_a_port_in_use_is_refused(host):
    with socket.create_server(("127.0.0.1", 0)) as plain:
        address = f"{host}:{plain.getsockname()[1]}"
        with pytest.raises(tf.errors.UnknownError, match=f"{address}.* in use"):
            tf.train.Server({"worker": [address]})
    with tf.train.Server({"worker": [address]}):
        with pytest.raises(tf.errors.UnknownError, match=f"{address}.* in use"):
            tf.train.Server({"worker": [address]})
        check_health(Address.parse(address), timeout=60)


def test_s5_tasks_ignore_proxies(start_servers, monkeypatch):
    with socket.create_server(("127.0.0.1", 0)) as proxy:
        for name in [name for name in os.environ if name.lower().endswith("_proxy")]:
            monkeypatch.delenv(name)
        for name in ("http_proxy", "https_proxy", "grpc_proxy"):
            monkeypatch.setenv(name, f"http://127.0.0.1:{proxy.getsockname()[1]}")
        variable, step = counter()
        with tf.Session(start_servers(worker=1, ps=1).remote_target()) as session:
            session.run(variable.initializer)
            assert [session.run(step) for _ in range(3)] == [6, 7, 8]
        proxy.setblocking(False)
        with pytest.raises(BlockingIOError):
            proxy.accept()


def test_s6_a_task_at_the_wrong_address_is_named_and_gets_nothing(start_servers):
    cluster = start_servers(started=False, worker=1, ps=2)
    cluster.restart("worker")
    address = cluster.address("ps", 1)
    variable, _ = counter("/job:ps/task:1")
    with tf.train.Server({"ps": [str(address)]}) as stranger:
        with (
            tf.Session(cluster.target()) as session,
            pytest.raises(
                tf.errors.InvalidArgumentError,
                match=f"/job:ps/replica:0/task:1 at {address}.* is /job:ps/replica:0/task:0",
            ),
        ):
            session.run(variable.initializer)
        with tf.Graph().as_default(), tf.Session(stranger.target) as session:
            assert not session.run(tf.is_variable_initialized(counter()[0]))


def test_a_server_describes_itself_and_can_be_made_from_that():
    config = tf.ConfigProto(intra_op_parallelism_threads=1)
    with tf.train.Server({"worker": {3: "127.0.0.1:0"}}, config=config, start=False) as server:
        described = server.server_def
    assert (described.job_name, described.task_index, described.protocol) == ("worker", 3, "grpc")
    assert described.default_session_config == config
    with tf.train.Server(described) as server, tf.Session(server.target) as session:
        names = [device.name for device in session.list_devices()]
    assert names == ["/job:worker/replica:0/task:3/device:CPU:0"]


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ({}, "several jobs"),
        ({"job_name": "worker"}, "several tasks"),
        ({"job_name": "evaluator"}, "no job 'evaluator'"),
        ({"job_name": "ps", "task_index": 1}, "no task 1"),
        ({"job_name": "ps", "protocol": "grpc+verbs"}, "only 'grpc'"),
    ],
)
def test_a_server_with_no_clear_place_is_refused(arguments, cause):
    jobs = {"ps": ["127.0.0.1:0"], "worker": ["127.0.0.1:0", "127.0.0.1:0"]}
    with pytest.raises(ValueError, match=cause):
        tf.train.Server(jobs, **arguments)
