"""Names are looked up by the system's resolver, and so may come from any source of NSS."""

import socket
import threading

import pytest

import tfmini as tf
from tfmini_core.cluster.addresses import Address
from tfmini_core.rpc.health import check_health
from tfmini_core.rpc.status import describe_task

NAME = "node7.invalid"


@pytest.fixture
def system_knows(monkeypatch):
    """`system_knows(answer)` has `answer()` give the host that NAME stands for."""
    real = socket.getaddrinfo

    def install(answer):
        def getaddrinfo(host, *rest, **options):
            return real(answer() if host == NAME.encode() else host, *rest, **options)

        monkeypatch.setattr(socket, "getaddrinfo", getaddrinfo)

    return install


@pytest.mark.parametrize("host", ["127.0.0.1", "::1"])
def test_tasks_listen_and_dial_by_a_name_that_only_the_system_knows(system_knows, host):
    system_knows(lambda: host)
    with tf.train.Server({"ps": [f"{NAME}:0"]}) as ps:
        cluster = {"ps": [ps.target], "worker": ["localhost:0"]}
        with tf.device("/job:ps"):
            total = tf.Variable(3)
        with tf.train.Server(cluster, "worker") as worker, tf.Session(worker.target) as session:
            session.run(total.initializer)
        (held,) = describe_task(Address.parse(ps.target), 60).variables
        assert held.name == total.op.name


def test_a_task_whose_name_is_not_known_yet_is_waited_for(system_knows):
    answers = [None, None, "127.0.0.1"]

    def answer():
        if (host := answers.pop(0)) is None:
            raise socket.gaierror(socket.EAI_NONAME, "Name or service not known")
        return host

    system_knows(answer)
    with tf.train.Server({"ps": ["127.0.0.1:0"]}) as ps:
        address = Address.parse(ps.target)._replace(host=NAME)
        with pytest.raises(tf.errors.UnavailableError, match=f"cannot look up {NAME}: Name or"):
            check_health(address, 60)
        with tf.Session(address.target) as session:
            assert session.run(tf.constant(1)) == 1


def test_a_look_up_that_hangs_ends_with_the_timeout(system_knows):
    released = threading.Event()
    system_knows(lambda: released.wait() and "127.0.0.1")
    address = Address(NAME, 2222)
    try:
        with pytest.raises(tf.errors.UnavailableError, match=f"waiting for the address of {NAME}"):
            check_health(address, 0.2)
        session = tf.Session(address.target, config=tf.ConfigProto(operation_timeout_in_ms=200))
        with session, pytest.raises(tf.errors.DeadlineExceededError):
            session.run(tf.constant(1))
    finally:
        released.set()
