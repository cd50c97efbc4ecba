"""The server takes bounded settings from its own page, and nothing else."""

import http.client
import json
import signal
import subprocess
import sys
import urllib.request
from contextlib import closing

import pytest

from tests.support.users import STRANGER, run_as
from tfmini_tools.playground.settings import Settings
from tfmini_tools.playground.trainer_pool import MAX_PAGES


def ask(server, path, method="POST", headers=None, body=None):
    with closing(http.client.HTTPConnection(*server.server_address)) as connection:
        connection.request(method, path, body, headers or {})
        reply = connection.getresponse()
        return reply.status, reply.read().decode()


def steps(server, page, action, query=""):
    status, body = ask(server, f"/pages/{page}/{action}?{query}")
    assert status == 200, body
    return json.loads(body)["steps"]


def test_settings_survive_the_address():
    for settings in (Settings(), Settings(layers=(), rate=10.0, features=("xy",), penalty=1e-4)):
        assert Settings.parse(settings.query) == settings


def test_settings_out_of_bounds_are_refused_by_name(server):
    for query in (
        *("layers=9", "layers=1,1,1,1,1,1,1", "layers=0", "features=", "features=x,print(1)"),
        *("rate=nan", "rate=11", "batch=0", "split=100", "seed=-1", "optimizer=exec", "colour=red"),
    ):
        status, body = ask(server, f"/pages/a/reset?{query}")
        assert status == 400 and query.partition("=")[0] in body, query
    assert ask(server, "/playground.py?data=os", "GET")[0] == 400
    assert ask(server, "/pages/a/dance")[0] == ask(server, "/pages/a/reset", body="x")[0] == 400
    assert ask(server, "/../server.py", "GET")[0] == 404


def test_other_hosts_and_origins_are_refused(server):
    assert server.server_address[0] == "127.0.0.1"
    for headers in (
        {"Host": "example.test"},
        {"Host": "localhost.example.test"},
        {"Origin": "http://example.test"},
        {"Origin": "http://127.0.0.1:1"},
        {"Origin": "null"},
        {"Sec-Fetch-Site": "cross-site"},
    ):
        assert ask(server, "/pages/a/reset", headers=headers)[0] == 403, headers
        assert ask(server, "/plan", "GET", headers)[0] == 403, headers
    assert ask(server, "/pages/a/reset", headers={"Origin": server.url.rstrip("/")})[0] == 200
    assert ask(server, "/", "GET", {"Sec-Fetch-Site": "cross-site"})[0] == 200  # a shared link


def test_each_page_keeps_its_network_until_the_model_changes_or_too_many_are_open(server):
    assert [steps(server, "a", action) for action in ("reset", "step")] == [0, 25]
    assert steps(server, "b", "reset") == 0
    assert steps(server, "a", "step", "batch=50&rate=0.1") == 30
    assert 30 < steps(server, "a", "play") <= 55
    assert steps(server, "a", "step", "layers=") == 0
    for page in range(MAX_PAGES):
        steps(server, page, "reset", "layers=")
    assert steps(server, "a", "step", "layers=") == 0


@pytest.mark.slow
def test_the_cluster_comes_back_after_a_task_dies(server):
    assert [steps(server, "a", each, "place=cluster") for each in ("reset", "step")] == [0, 25]
    ps = server.trainers._cluster.processes["ps", 0]
    ps.kill()
    ps.wait()
    status, body = ask(server, "/pages/a/step?place=cluster")
    assert status == 503 and "job:ps" in body
    assert [steps(server, "a", "step", "place=cluster") for _ in range(2)] == [0, 25]


def test_the_command_serves_until_ctrl_c(server):
    command = [sys.executable, "-m", "tfmini", "playground", "--no-browser", "--port"]
    with subprocess.Popen([*command, "0"], stdout=subprocess.PIPE, text=True) as process:
        try:
            url = process.stdout.readline().split()[4]
            with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(url) as reply:
                assert b"tfmini playground" in reply.read()
        finally:
            process.send_signal(signal.SIGINT)
    assert process.returncode == 0
    taken = subprocess.run([*command, str(server.server_port)], capture_output=True, text=True)
    assert taken.returncode == 1 and "choose another with --port" in taken.stderr


ASK = """
import http.client, sys
for method, path in [("GET", "/"), ("GET", "/plan"), ("POST", "/pages/a/reset")]:
    connection = http.client.HTTPConnection("127.0.0.1", int(sys.argv[1]))
    connection.request(method, path)
    print(connection.getresponse().status)
"""


@pytest.mark.root
def test_another_user_is_refused(server):
    assert run_as(STRANGER, ASK, server.server_port) == ["403"] * 3


@pytest.mark.root
def test_another_user_is_answered_if_that_was_asked_for(monkeypatch, request):
    monkeypatch.setenv("TFMINI_INSECURE", "1")
    assert run_as(STRANGER, ASK, request.getfixturevalue("server").server_port) == ["200"] * 3
