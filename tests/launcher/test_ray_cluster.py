"""Real Ray, whose nodes are test hosts on a private network."""

import re
import secrets
import subprocess
import sys

import pytest

import tfmini as tf
from tests.support.cluster import wait_until
from tests.support.launching import EXAMPLE, TFMINI, Launch, accuracies
from tests.support.oracle import require

RAY = [sys.executable, "-c", "from ray.scripts.scripts import main; main()"]
PORT = 6379
SCRATCH = "/dev/shm"  # each node gets its own, and the path is short enough for a socket


def start_node(host, head, cpus):
    host.run("mount", "-t", "tmpfs", "scratch", SCRATCH)
    role = [f"--address={head.ip}:{PORT}"]
    if host is head:
        role = [
            "--head",
            f"--port={PORT}",
            "--include-dashboard=false",
            f"--temp-dir={SCRATCH}/ray",
        ]
    sizes = [f"--num-cpus={cpus}", "--object-store-memory=80000000"]
    flags = [*role, *sizes, f"--node-ip-address={host.ip}", "--disable-usage-stats"]
    return host.start(*RAY, "start", *flags, stdout=subprocess.DEVNULL)


@pytest.mark.scheduler
@pytest.mark.timeout(600)
def test_a_ps_whose_node_is_lost_comes_back_on_another(start_hosts, tmp_path, monkeypatch):
    require("ray")
    monkeypatch.setenv("RAY_USAGE_STATS_ENABLED", "0")
    monkeypatch.setenv("RAY_AUTH_MODE", "token")
    monkeypatch.setenv("RAY_AUTH_TOKEN", secrets.token_hex(32))
    head, *nodes = start_hosts("head", "a", "b", "c")
    assert start_node(head, head, 0).wait() == 0
    assert [each.wait() for each in [start_node(n, head, 1) for n in nodes[:2]]] == [0, 0]

    flags = [f"--ray={head.ip}:{PORT}", "--workers=1"]
    arguments = ["--checkpoints", tmp_path, "--steps=1500", "--save-seconds=0.05"]
    with Launch(head.command(*TFMINI, "launch", *flags, EXAMPLE, *arguments)) as job:
        ps, worker = (job.expect(rf"{task} 0 has ([\d.]+):") for task in ("ps", "worker"))
        assert {ps, worker} == {nodes[0].ip, nodes[1].ip}
        job.expect("starting at step 0")
        wait_until(lambda: not (tf.train.latest_checkpoint(tmp_path) or "-0").endswith("-0"))
        next(node for node in nodes if node.ip == ps).power_off()
        assert start_node(nodes[2], head, 1).wait() == 0
        assert job.finish() == 0

    assert re.search(rf"\[worker 0\] .*job:ps.* has moved to {nodes[2].ip}:", job.text)
    assert job.text.count("starting at step") == 1  # the worker was never restarted
    assert accuracies(job.text)[0] > 0.95
    assert "between_graph" not in nodes[2].run("sh", "-c", "cat /proc/[0-9]*/cmdline")
