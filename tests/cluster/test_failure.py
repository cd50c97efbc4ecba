"""Tasks and clients that die, freeze, restart or give up."""

import select
import signal
import socket
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

import tfmini as tf
from tests.support.cluster import wait_until
from tfmini_core.cluster.addresses import Address

PS, OTHER_WORKER = "/job:ps/replica:0/task:0", "/job:worker/replica:0/task:1"

# Blocks on an empty queue on the ps, and shows that the session still works after a Ctrl-C.
BLOCKED_CLIENT = """
import signal, sys, tfmini as tf
signal.signal(signal.SIGINT, signal.default_int_handler)
with tf.device("/job:ps"):
    queue = tf.FIFOQueue(1, tf.int32, shared_name="queue")
session, item = tf.Session(sys.argv[1]), queue.dequeue() + 1
try:
    session.run(item)
except KeyboardInterrupt:
    session.run(queue.enqueue(7))
    print(session.run(item))
"""


class Model:
    """A counter on the ps, and a step that waits there while the other worker waits for it."""

    def __init__(self):
        with tf.device(PS):
            self.count = tf.Variable(0)
            self.queue = tf.FIFOQueue(1, tf.int32, shared_name="queue")
        with tf.device(OTHER_WORKER):
            relayed = self.queue.dequeue() + 1
        self.blocked = relayed * 2
        self.step = self.count.assign_add(tf.placeholder_with_default(1, []) * 1)


def assert_nothing_left(cluster):
    for job, index in cluster.servers:
        task = cluster.task(job, index)
        wait_until(lambda task=task: not len(task.local.rendezvous))


def wait_until_blocked(cluster, job="ps"):
    wait_until(lambda: len(cluster.task(job).local.rendezvous))


@pytest.mark.parametrize("target", ["target", "remote_target"])
def test_the_client_gets_the_first_cause_and_the_cluster_serves_on(start_servers, target):
    cluster, model = start_servers(worker=2, ps=1), Model()
    index = tf.placeholder(tf.int32, [])
    with tf.device(OTHER_WORKER):
        picked = tf.gather([1, 2], index, name="pick")
    update = model.count.assign_add(picked)
    with tf.Session(getattr(cluster, target)()) as session:
        session.run(model.count.initializer)
        for _ in range(10):
            with pytest.raises(
                tf.errors.InvalidArgumentError, match=r"'pick' \(.*py:\d+"
            ) as caught:
                session.run([update, model.blocked], {index: 5})
        assert caught.value.op is picked.op
        assert session.run(update, {index: 1}) == 2
    assert_nothing_left(cluster)
    wait_until(lambda: not cluster.task("ps").local.sessions)


@pytest.mark.parametrize("target", ["target", "remote_target"])
def test_a_timeout_cancels_the_step_everywhere_and_consumes_nothing(start_servers, target):
    cluster, model = start_servers(worker=2, ps=1), Model()
    with tf.Session(getattr(cluster, target)()) as session:
        for _ in range(5):
            with pytest.raises(tf.errors.DeadlineExceededError, match="50 ms"):
                session.run(model.blocked, options=tf.RunOptions(timeout_in_ms=50))
        assert_nothing_left(cluster)
        session.run(model.queue.enqueue(7))
        assert session.run(model.blocked) == 16


@pytest.mark.parametrize("target", ["target", "remote_target"])
def test_close_ends_a_blocked_step(start_servers, target):
    cluster, model = start_servers(worker=2, ps=1), Model()
    with ThreadPoolExecutor() as pool, tf.Session(getattr(cluster, target)()) as session:
        running = pool.submit(session.run, model.blocked)
        wait_until_blocked(cluster)
    assert isinstance(running.exception(), tf.errors.CancelledError)
    assert_nothing_left(cluster)


@pytest.mark.parametrize("shared_memory", ["1", "0"])
def test_a_lost_task_is_named_and_only_its_users_notice(start_servers, monkeypatch, shared_memory):
    monkeypatch.setenv("TFMINI_SHARED_MEMORY", shared_memory)
    cluster, model = start_servers(worker=2, ps=1), Model()
    with ThreadPoolExecutor() as pool, tf.Session(cluster.target()) as session:
        session.run(model.count.initializer)
        running = pool.submit(session.run, model.blocked)
        wait_until_blocked(cluster, "worker")
        cluster.kill("worker", 1)
        with pytest.raises(tf.errors.UnavailableError, match=OTHER_WORKER):
            running.result(60)
        with pytest.raises(tf.errors.UnavailableError, match=OTHER_WORKER):
            session.run(model.blocked)
        assert session.run(model.step) == 1
    assert_nothing_left(cluster)


def test_a_killed_ps_is_named_and_recognised_when_it_is_back(start_cluster):
    cluster = start_cluster(worker=1, ps=1)
    with tf.device(PS):
        count = tf.Variable(0)
    step = count.assign_add(tf.placeholder_with_default(1, []) * 1)
    with tf.Session(cluster.target()) as session:
        session.run(count.initializer)
        assert session.run(step) == 1
        cluster.kill("ps")
        with pytest.raises(tf.errors.UnavailableError, match=f"{PS} at {cluster.address('ps')}"):
            session.run(step)
        cluster.restart("ps")
        with pytest.raises(tf.errors.AbortedError, match=f"{PS} has restarted"):
            session.run(step)
        with pytest.raises(tf.errors.FailedPreconditionError, match="uninitialized"):
            session.run(step)
        session.run(count.initializer)
        assert session.run(step) == 1

        cluster.kill("worker")
        with pytest.raises(tf.errors.UnavailableError, match="the master at"):
            session.run(step)
        cluster.restart("worker")
        with pytest.raises(tf.errors.AbortedError, match="open a new session"):
            session.run(step)
    with tf.Session(cluster.target()) as session:
        assert session.run(step) == 2


def test_a_frozen_ps_is_noticed_and_holds_up_no_timeout_or_close(start_cluster):
    cluster = start_cluster(started=False, worker=1, ps=1)
    cluster.restart("ps")
    with tf.device(PS):
        count = tf.Variable(0)
    with tf.train.Server(cluster.spec, "worker") as server, tf.Session(server.target) as session:
        with tf.Session(server.target) as other:
            other.run(count.initializer)
            assert session.run(count) == 0
            cluster.freeze("ps")
            frozen_at = time.monotonic()
            with pytest.raises(tf.errors.DeadlineExceededError, match=PS):
                session.run(count, options=tf.RunOptions(timeout_in_ms=100))
        with pytest.raises(tf.errors.UnavailableError, match=PS):
            session.run(count)
        assert time.monotonic() - frozen_at < 10
        cluster.thaw("ps")
        assert session.run(count) == 0


def relay(listener, address, cut):
    """Forwards one connection until `cut` is set, and then keeps it open and silent."""
    near, far = listener.accept()[0], socket.create_connection(address)
    while not cut.is_set():
        for source in select.select([near, far], [], [], 0.05)[0]:
            (far if source is near else near).sendall(source.recv(1 << 16))
    return near, far


def test_a_cut_off_task_is_noticed_and_found_again_at_another_address(start_servers, monkeypatch):
    monkeypatch.setenv("TFMINI_SHARED_MEMORY", "0")
    cluster, model, cut = start_servers(worker=2, ps=1), Model(), threading.Event()
    resolver = cluster.task("worker").resolver
    with (
        socket.create_server(("127.0.0.1", 0)) as listener,
        ThreadPoolExecutor() as pool,
        tf.Session(cluster.target()) as session,
    ):
        listener.settimeout(60)
        resolver.move(PS, Address(*listener.getsockname()))
        relayed = pool.submit(relay, listener, cluster.address("ps"), cut)
        try:
            session.run(model.count.initializer)
            assert session.run(model.step) == 1
        finally:
            cut.set()
        near, far = relayed.result()
        with near, far:
            with pytest.raises(tf.errors.UnavailableError, match=PS):
                session.run(model.step, options=tf.RunOptions(timeout_in_ms=10_000))
            resolver.move(PS, cluster.address("ps"))
            assert session.run(model.step) == 2


def test_a_dropped_connection_fails_the_step_once_and_loses_no_state(start_servers):
    cluster, model = start_servers(worker=2, ps=1), Model()
    with ThreadPoolExecutor() as pool, tf.Session(cluster.target()) as session:
        session.run(model.count.initializer)
        running = pool.submit(session.run, model.blocked)
        wait_until_blocked(cluster)
        cluster.drop_connections("ps")
        with pytest.raises(tf.errors.UnavailableError, match=PS):
            running.result(60)
        assert_nothing_left(cluster)
        assert session.run(model.step) == 1


def test_a_task_that_freed_an_absent_masters_session_is_given_it_again(start_servers):
    cluster, model = start_servers(worker=2, ps=1), Model()
    cluster.task("ps").rpc.leases.seconds = 0.01
    with tf.Session(cluster.target()) as session:
        session.run(model.count.initializer)
        assert session.run(model.step) == 1
        cluster.drop_connections("ps")
        wait_until(lambda: not cluster.task("ps").local.sessions)
        with pytest.raises(tf.errors.AbortedError, match="variables are intact"):
            session.run(model.step)
        assert session.run(model.step) == 2


def test_ctrl_c_cancels_the_step_and_the_session_works_on(start_servers):
    cluster = start_servers(worker=1, ps=1)
    command = [sys.executable, "-c", BLOCKED_CLIENT, cluster.target()]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as client:
        try:
            wait_until_blocked(cluster)
            client.send_signal(signal.SIGINT)
            assert client.communicate(timeout=60)[0] == "8\n"
        finally:
            client.kill()


def test_what_a_killed_client_held_is_released(start_servers):
    cluster = start_servers(worker=1, ps=1)
    cluster.task("worker").rpc.leases.seconds = 0.01
    with subprocess.Popen([sys.executable, "-c", BLOCKED_CLIENT, cluster.target()]) as client:
        try:
            wait_until_blocked(cluster)
        finally:
            client.kill()
    wait_until(lambda: not cluster.task("worker").master.sessions)
    wait_until(lambda: not cluster.task("ps").local.sessions)
    assert_nothing_left(cluster)
    with tf.device(PS):
        queue = tf.FIFOQueue(1, tf.int32, shared_name="queue")
    with tf.Session(cluster.target()) as session:
        session.run(queue.enqueue(7))
        assert session.run(queue.dequeue()) == 7


@pytest.mark.parametrize("failing", ["/job:worker/task:1", "/job:ps"])
def test_a_failure_between_two_other_tasks_leaves_no_request_behind(start_servers, failing):
    cluster = start_servers(worker=2, ps=1)
    index = tf.placeholder(tf.int32, [])
    with tf.device(failing):
        value = tf.gather([1.0, 2.0], index, name="pick")
    for device in ["/job:ps", "/job:worker/task:1"] * 2:
        with tf.device(device):
            value = value * 2
    with tf.Session(cluster.target()) as session:
        for _ in range(10):
            with pytest.raises(tf.errors.InvalidArgumentError, match="'pick'"):
                session.run(value, {index: 5})
            assert session.run(value, {index: 1}) == 32
    assert_nothing_left(cluster)
