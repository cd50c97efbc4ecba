import os
import socket
import subprocess
import sys

import pytest

from tests.support.users import STRANGER, as_user
from tfmini_core.cluster.addresses import Address
from tfmini_core.rpc import socket_owners
from tfmini_core.rpc.socket_owners import connection_owner, listener_owner

CONNECT = """
import socket, sys
with socket.create_connection((sys.argv[1], int(sys.argv[2]))):
    sys.stdin.read()
"""


@pytest.fixture(autouse=True, params=["netlink", "proc"])
def source(request, monkeypatch):
    def unsupported(*_):
        raise OSError("as in a sandbox")

    if request.param == "proc":
        monkeypatch.setattr(socket_owners, "_find_by_netlink", unsupported)
    socket_owners._finder.cache_clear()
    yield
    socket_owners._finder.cache_clear()


@pytest.fixture(params=["127.0.0.1", "::1", "::ffff:127.0.0.1"])
def listening(request):
    with socket.socket(socket.AF_INET6 if ":" in request.param else socket.AF_INET) as listener:
        listener.bind((request.param, 0))
        listener.listen()
        yield listener, Address(*listener.getsockname()[:2]).resolve()[0]


def test_a_socket_has_an_owner_until_it_is_closed(listening):
    listener, address = listening
    assert listener_owner(address) == os.geteuid()
    with socket.create_connection(address) as client:
        end = Address(*client.getsockname()[:2])
        assert connection_owner(end, address) == os.geteuid()
    # The kernel lists what is left of it under uid 0, which must not let it into root's task.
    assert connection_owner(end, address) is None
    listener.close()
    assert listener_owner(address) is None


def test_a_listener_is_not_taken_for_a_caller(listening):
    _, address = listening
    assert connection_owner(address, address._replace(port=9)) is None


@pytest.mark.root
def test_another_users_socket_is_theirs(listening):
    listener, address = listening
    command = as_user(STRANGER, sys.executable, "-c", CONNECT, *address)
    with subprocess.Popen(command, stdin=subprocess.PIPE):
        accepted, where = listener.accept()
        with accepted:
            assert connection_owner(Address(*where[:2]).resolve()[0], address) == STRANGER


@pytest.mark.root
def test_a_user_namespace_that_shows_everyone_as_nobody_cannot_tell():
    ask = "from tfmini_core.rpc import socket_owners as s; s.listener_owner(s.Address('::1', 9))"
    command = as_user(0, "unshare", "--user", sys.executable, "-c", ask)
    assert "user namespace" in subprocess.run(command, capture_output=True, text=True).stderr
