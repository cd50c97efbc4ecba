"""Without credentials, what listens on loopback deals only with its own user."""

import json
import os
import socket
import subprocess
import sys
from contextlib import ExitStack, closing
from http.client import HTTPConnection
from pathlib import Path

import pytest

import tfmini as tf
from tests.support.cluster import wait_until
from tests.support.oracle import require
from tests.support.users import OWNER, STRANGER, as_user, run_as
from tfmini_core.cluster.credentials import compose_token_file, new_personal_token
from tfmini_core.proto import master_pb2
from tfmini_core.rpc import access
from tfmini_core.rpc.endpoints import Channel
from tfmini_core.rpc.health import check_health
from tfmini_tools.launcher.ports import Ports

NOT_LINUX = Path(__file__).parents[1] / "fixtures" / "not_linux"
TFMINI = [sys.executable, "-m", "tfmini"]

# Prints each different outcome of trying every way into the tasks at the addresses given.
TRY_EVERYTHING = """
import sys
import tfmini as tf
from tfmini_core.cluster.addresses import Address
from tfmini_core.proto import master_pb2, status_pb2, worker_pb2
from tfmini_core.rpc.endpoints import Channel
from tfmini_core.rpc.health import check_health
from tfmini_core.rpc.status import describe_cluster

def outcome(call, *arguments):
    try:
        call(*arguments)
    except tf.errors.OpError as error:
        return type(error).__name__, "only its own user" in error.message
    return "admitted"

outcomes = set()
for address in map(Address.parse, sys.argv[1:]):
    check_health(address, 60)
    outcomes.add(outcome(lambda: tf.Session(address.target).run(tf.constant(1))))
    outcomes.add(outcome(tf.Session.reset, address.target))
    outcomes.add(outcome(tf.train.stop_server, address.target))
    outcomes.add(outcome(describe_cluster, address, 60))
    with Channel(address) as channel:
        for module in (master_pb2, worker_pb2, status_pb2):
            for service in module.DESCRIPTOR.services_by_name.values():
                for method in service.methods:
                    path = f"/tensorflow.{service.name}/{method.name}"
                    outcomes.add(outcome(channel.call, path, b"", 60))
print(*outcomes, sep="\\n")
"""
ONLY_REFUSALS = ["('UnauthenticatedError', True)"]

RUN = """
import sys
import {} as tf

try:
    with tf.Graph().as_default(), tf.Session(sys.argv[1]) as session:
        print(session.run(tf.constant(6) * 7))
except tf.errors.OpError as error:
    print(type(error).__name__, error.message)
"""
RUN_TFMINI, RUN_TENSORFLOW = RUN.format("tfmini"), RUN.format("tensorflow.compat.v1")


def is_serving(address):
    try:
        check_health(address, 60)
    except tf.errors.UnavailableError:
        return False
    return True


@pytest.fixture
def start_task():
    """`start_task(uid, "ps")` runs a cluster of that one task as `uid`, and gives its address."""
    with ExitStack() as running:
        ports = running.enter_context(closing(Ports()))

        def start(uid, role, *flags, settings=()):
            address = ports.reserve()
            config = f"TF_CONFIG={json.dumps({role: [str(address)]})}"
            command = as_user(uid, config, *settings, *TFMINI, role, "--stop-with-stdin", *flags)
            task = running.enter_context(subprocess.Popen(command, stdin=subprocess.PIPE))
            wait_until(lambda: is_serving(address) or task.poll() is not None)
            return address

        yield start


@pytest.mark.root
def test_another_user_gets_only_health_from_each_task_of_a_cluster(start_cluster):
    cluster = start_cluster(master=1, worker=1, ps=1)
    with tf.device("/job:ps"):
        total = tf.Variable(5)
    with tf.Session(cluster.target()) as session:
        session.run(total.initializer)
        addresses = [cluster.address(*task) for task in cluster.tasks]
        assert run_as(STRANGER, TRY_EVERYTHING, *addresses) == ONLY_REFUSALS
        assert session.run(total) == 5


@pytest.mark.root
def test_the_same_holds_at_every_kind_of_loopback_address():
    with ExitStack() as running:
        local = running.enter_context(tf.train.Server.create_local_server())
        port = local.target.rpartition(":")[2]
        hosts = ["localhost", "127.0.0.1", "[::1]", "[::ffff:127.0.0.1]"]
        targets = [f"grpc://{host}:{port}" for host in hosts]
        for host in ("[::1]", "127.7.7.7", "[::ffff:127.0.0.1]"):
            targets.append(running.enter_context(tf.train.Server({"one": [f"{host}:0"]})).target)
        assert run_as(STRANGER, TRY_EVERYTHING, *targets) == ONLY_REFUSALS
        for target in targets:
            assert run_as(0, RUN_TFMINI, target) == ["42"]


@pytest.mark.root
def test_tensorflows_client_needs_nothing_but_to_be_the_owner(start_task):
    require("tensorflow")
    target = start_task(OWNER, "worker").target
    assert run_as(OWNER, RUN_TENSORFLOW, target) == ["42"]
    assert "UnauthenticatedError" in run_as(STRANGER, RUN_TENSORFLOW, target)[0]
    # Root is refused too, since its proxies call on behalf of anyone.
    with pytest.raises(tf.errors.UnauthenticatedError, match=f"uid {OWNER}.*TFMINI_TOKEN"):
        tf.Session(target).run(tf.constant(1))


@pytest.mark.root
def test_tls_that_asks_for_no_certificate_admits_no_more_users(make_certs, start_servers, using):
    using(**make_certs("set"), TFMINI_TLS_MUTUAL=0)
    assert run_as(STRANGER, TRY_EVERYTHING, start_servers(ps=1).address("ps")) == ONLY_REFUSALS


@pytest.mark.root
def test_a_task_is_shared_by_a_token_or_by_saying_so(start_task):
    insecure = start_task(OWNER, "worker", settings=["TFMINI_INSECURE=1"])
    assert run_as(STRANGER, RUN_TFMINI, insecure.target) == ["42"]
    assert run_as(STRANGER, RUN_TFMINI, start_task(OWNER, "master", "--open").target) == ["42"]
    guarded = start_task(OWNER, "worker", settings=["TFMINI_TOKEN=shared"])
    assert run_as(STRANGER, RUN_TFMINI, guarded.target, TFMINI_TOKEN="shared") == ["42"]


@pytest.mark.root
def test_an_admitted_user_gets_no_shared_memory(start_task, using, capfd):
    using(TFMINI_TOKEN="shared")
    fed = tf.placeholder(tf.float32)
    for uid, is_shared in [(0, True), (OWNER, False)]:
        address = start_task(uid, "worker", settings=["TFMINI_DEBUG=rpc"])
        with tf.Session(address.target) as session:
            assert session.run(tf.size(fed), {fed: [0.0] * 100_000}) == 100_000
        frames = [line for line in capfd.readouterr().err.splitlines() if "100000" in line]
        assert frames and any("*" in frame for frame in frames) == is_shared


@pytest.mark.root
@pytest.mark.parametrize("token", ["", new_personal_token()], ids=["no token", "personal token"])
def test_a_task_sends_nothing_to_another_user_at_its_peers_address(start_task, using, token):
    impostor = start_task(STRANGER, "ps", settings=["TFMINI_INSECURE=1"])
    using(TFMINI_TOKEN=token)
    with tf.device("/job:ps"):
        secret = tf.Variable(5)
    with (
        tf.train.Server({"worker": ["localhost:0"], "ps": [str(impostor)]}, "worker") as server,
        pytest.raises(tf.errors.UnauthenticatedError, match=f"job:ps.*uid {STRANGER}"),
    ):
        tf.Session(server.target).run(secret.initializer)


@pytest.mark.root
def test_a_token_that_tfmini_made_is_not_shown_to_another_user(start_task, using, tmp_path):
    token = new_personal_token()
    address = start_task(STRANGER, "worker", settings=[f"TFMINI_TOKEN={token}"])
    using(TFMINI_TOKEN=token)
    with pytest.raises(tf.errors.UnauthenticatedError, match="another user"):
        tf.Session(address.target).run(tf.constant(1))

    stored = compose_token_file(tmp_path, address.port)
    stored.parent.mkdir()
    stored.write_text(token)
    using(HOME=tmp_path)
    with pytest.raises(tf.errors.UnauthenticatedError, match="needs a token"):
        tf.Session(address.target).run(tf.constant(1))


def test_only_a_running_session_outlasts_the_check_of_its_port(start_servers, monkeypatch):
    with Channel(start_servers(worker=1).address("worker")) as channel:

        def call(method, **fields):
            request = getattr(master_pb2, f"{method}Request")(**fields).SerializeToString()
            reply = channel.call(f"/tensorflow.MasterService/{method}", request, 60)
            return getattr(master_pb2, f"{method}Response").FromString(reply)

        tf.no_op("nothing")
        graph = tf.get_default_graph().as_graph_def()
        running, idle = (call("CreateSession", graph_def=graph).session_handle for _ in range(2))
        call("RunStep", session_handle=running, target=["nothing"])
        # As if another user had taken the port.
        monkeypatch.setattr(access, "connection_owner", lambda *_: STRANGER)
        call("RunStep", session_handle=running, target=["nothing"])
        for method, handle in [("RunStep", idle), ("RunStep", ""), ("CloseSession", running)]:
            with pytest.raises(tf.errors.UnauthenticatedError):
                call(method, session_handle=handle)


def test_a_client_finds_the_token_that_compose_left(start_cluster, using, tmp_path):
    using(TFMINI_TOKEN="left")
    cluster = start_cluster(worker=1, ps=1)
    using(HOME=tmp_path)
    port = cluster.address("worker").port
    stored = compose_token_file(tmp_path, port)
    stored.parent.mkdir()
    stored.write_text("left")
    for host in ("127.0.0.1", "localhost"):
        with tf.Session(f"grpc://{host}:{port}") as session:
            assert session.run(tf.constant(1)) == 1
    with pytest.raises(tf.errors.UnauthenticatedError, match="needs a token"):
        tf.Session(cluster.target("ps")).run(tf.constant(1))
    using(HOME=tmp_path, TFMINI_TOKEN="chosen")
    with pytest.raises(tf.errors.UnauthenticatedError, match="not this task's"):
        tf.Session(cluster.target()).run(tf.constant(1))


def test_a_task_that_cannot_tell_who_calls_says_what_to_set(start_cluster):
    cluster = start_cluster(worker=1, started=False)
    cluster.restart("worker", env={"PYTHONPATH": str(NOT_LINUX)})
    with pytest.raises(tf.errors.UnauthenticatedError, match=r"cannot tell.*TFMINI_TOKEN"):
        tf.Session(cluster.target()).run(tf.constant(1))


def test_the_demo_needs_no_setting_there():
    env = {**os.environ, "PYTHONPATH": str(NOT_LINUX)}
    assert "21 of 21 rows match" in subprocess.check_output([*TFMINI, "demo"], env=env, text=True)


def test_metrics_which_anyone_may_read_hold_nothing_from_a_graph(start_servers, using):
    require("prometheus_client")
    with closing(Ports()) as ports:
        address = ports.reserve()
        using(TFMINI_METRICS=address)
        with tf.Session(start_servers(worker=1).target()) as session:
            session.run(tf.Variable(b"hush", name="hush").initializer)
            with closing(HTTPConnection(*address)) as connection:
                connection.request("GET", "/metrics")
                page = connection.getresponse().read()
    assert b"tfmini_variable_bytes{" in page
    assert b"hush" not in page


def test_a_task_shares_no_half_of_localhost():
    with socket.create_server(("::1", 0), family=socket.AF_INET6) as taken:
        cluster = {"worker": [f"localhost:{taken.getsockname()[1]}"]}
        with pytest.raises(tf.errors.UnknownError, match="already in use"):
            tf.train.Server(cluster)
