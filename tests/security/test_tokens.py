import subprocess
import sys
from contextlib import closing

import pytest

import tfmini as tf
from tfmini_core.cluster.addresses import Address
from tfmini_core.cluster.credentials import Credentials, Tls
from tfmini_core.proto import master_pb2, status_pb2, worker_pb2
from tfmini_core.rpc import access
from tfmini_core.rpc.endpoints import Channel
from tfmini_core.rpc.health import check_health
from tfmini_tools.launcher.ports import Ports

SECRET = "the-secret-of-this-test"


def counter():
    with tf.device("/job:ps/task:0"):
        total = tf.Variable(0)
    return total, total.assign_add(1)


@pytest.mark.parametrize("shared_memory", ["0", "1"])
def test_only_the_right_token_changes_anything(start_cluster, using, capfd, shared_memory):
    """Scenario S26."""
    common = {"TFMINI_SHARED_MEMORY": shared_memory, "TFMINI_DEBUG": "rpc"}
    using(TFMINI_TOKEN=SECRET, **common)
    cluster = start_cluster(worker=1, ps=1)
    total, add = counter()
    with tf.Session(cluster.target()) as session:
        session.run(total.initializer)
        for token, cause in [("", "needs a token"), (SECRET[:-1], "not this task's")]:
            using(TFMINI_TOKEN=token, **common)
            with pytest.raises(tf.errors.UnauthenticatedError, match=f"{cause}.*TFMINI_TOKEN"):
                tf.Session(cluster.target()).run(add)
            with pytest.raises(tf.errors.UnauthenticatedError):
                tf.Session.reset(cluster.target("ps"))
            with pytest.raises(tf.errors.UnauthenticatedError):
                tf.train.stop_server(cluster.target("ps"))
            with Channel(cluster.address("ps")) as channel:
                for module in (master_pb2, worker_pb2, status_pb2):
                    for service in module.DESCRIPTOR.services_by_name.values():
                        for method in service.methods:
                            with pytest.raises(tf.errors.UnauthenticatedError):
                                channel.call(f"/tensorflow.{service.name}/{method.name}", b"", 60)
            check_health(cluster.address("ps"), 60)
        assert session.run(add) == 1
    cluster.close()
    logs = "".join(capfd.readouterr())
    assert "RunGraph" in logs
    assert SECRET[:-1] not in logs


def test_a_task_with_another_token_is_named(start_cluster, using):
    using(TFMINI_TOKEN=SECRET)
    cluster = start_cluster(worker=1, ps=1, started=False)
    cluster.restart("worker")
    cluster.restart("ps", env={"TFMINI_TOKEN": "another"})
    total, _ = counter()
    with pytest.raises(tf.errors.UnauthenticatedError, match=r"/job:ps.*not this task's"):
        tf.Session(cluster.target()).run(total.initializer)


def test_an_open_master_lends_its_token_but_not_its_trust(start_servers, using):
    using(TFMINI_TOKEN=SECRET)
    servers = start_servers(ps=1)
    total, add = counter()
    with tf.device("/job:ps"):
        read = tf.read_file(sys.executable)
    with tf.Session(servers.remote_target("ps")) as session:
        assert session.run(read)
    with closing(Ports()) as ports:
        address = ports.reserve()
        command = [sys.executable, "-m", "tfmini", "master", "--open", "--stop-with-stdin"]
        command += ["--listen", str(address), "--ps-hosts", str(servers.address("ps"))]
        with subprocess.Popen(command, stdin=subprocess.PIPE):
            using()
            with tf.Session(address.target) as session:
                session.run(total.initializer)
                assert session.run(add) == 1
                with pytest.raises(tf.errors.PermissionDeniedError, match="TFMINI_FILE_ROOTS"):
                    session.run(read)


def test_beyond_loopback_a_task_needs_credentials_or_an_opt_out(using):
    def check(ips, credentials=None):
        found = [each for ip in ips for each in Address(ip, 1).resolve()]
        access.check_may_listen(Address("host", 1), found, credentials or Credentials())

    check(["127.0.0.1", "127.8.0.1", "::1", "::ffff:127.0.0.1"])
    check(["0.0.0.0"], Credentials(SECRET))
    check(["0.0.0.0"], Credentials(tls=Tls(b"", b"", b"")))
    for ips in (["0.0.0.0"], ["::"], ["127.0.0.1", "10.0.0.1"], ["::ffff:10.0.0.1"]):
        for weak in (None, Credentials(tls=Tls(b"", b"", b"", is_mutual=False))):
            with pytest.raises(tf.errors.FailedPreconditionError, match="TFMINI_INSECURE=1"):
                check(ips, weak)
    using(TFMINI_INSECURE=1)
    check(["0.0.0.0"])


@pytest.mark.parametrize("encoding", ["ascii", "utf-8-sig", "utf-16"])
def test_a_token_file_is_read_as_editors_save_it(tmp_path, encoding):
    (tmp_path / "token").write_bytes(f" {SECRET}\r\n\r\n".encode(encoding))
    credentials = Credentials.from_environment({"TFMINI_TOKEN_FILE": str(tmp_path / "token")})
    assert credentials.token == SECRET
    assert SECRET not in repr(credentials)


@pytest.mark.parametrize(
    ("content", "settings", "cause"),
    [
        ("\n", {}, "must be one line"),
        (f"{SECRET}\nmore", {}, "must be one line"),
        (SECRET, {"TFMINI_TOKEN": "another"}, "different tokens"),
        (SECRET, {"TFMINI_TOKEN_FILE": SECRET}, "cannot read the file"),
    ],
)
def test_a_bad_token_is_refused_and_not_shown(tmp_path, content, settings, cause):
    (tmp_path / "token").write_text(content)
    with pytest.raises(tf.errors.InvalidArgumentError, match=cause) as caught:
        Credentials.from_environment({"TFMINI_TOKEN_FILE": str(tmp_path / "token"), **settings})
    assert SECRET not in str(caught.value)
