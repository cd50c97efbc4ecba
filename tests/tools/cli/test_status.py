import json
import os
import re
from concurrent.futures import ThreadPoolExecutor

import pytest
from click.testing import CliRunner

import tfmini as tf
from tests.support.cluster import wait_until
from tfmini_tools.cli import main


def status(target, *flags):
    return CliRunner().invoke(main, ["status", target, *flags])


def tasks(target, *flags):
    return json.loads(status(target, "--json", *flags).output)["tasks"]


def waits(target, index):
    return " ".join(
        what for step in tasks(target)[index]["running"] for what in step["waiting_for"]
    )


def test_it_shows_variables_steps_and_what_a_blocked_step_waits_for(start_servers):
    cluster = start_servers(worker=1, ps=1)
    target = cluster.target()
    with tf.device("/job:ps"):
        table = tf.Variable(tf.zeros([500, 500]), name="table")
        queue = tf.FIFOQueue(1, tf.int32, shared_name="tokens", name="tokens")
        take, give = queue.dequeue(name="take"), queue.enqueue(7)
    with ThreadPoolExecutor() as pool, tf.Session(target) as session:
        session.run(table.initializer)
        taken = pool.submit(session.run, take)
        wait_until(lambda: "take" in waits(target, 0) and "job:ps" in waits(target, 1))
        text = status(target, "--variables").output
        session.run(give)
        assert taken.result() == 7

    assert re.search(r"/job:ps/task:0 +\S+ +up +1 \(1.0 MB\) +[\d.]+ [MG]B +1 +[\d.]+ +1\n", text)
    assert re.search(r"a step of /job:worker/task:0, [\d.]+ s old, waits for .*take", text)
    assert "table  float32 [500, 500]  1.0 MB" in text
    ps, worker = tasks(target)
    assert ps["variables"] == [
        {"name": "table", "dtype": "float32", "shape": [500, 500], "bytes": 1_000_000}
    ]
    for task in (ps, worker):
        assert (task["up"], task["pid"], task["steps"], task["running"]) == (
            True,
            os.getpid(),
            3,
            [],
        )
    assert status(target).exit_code == 0


def test_it_shows_a_task_that_is_down_and_the_step_that_waits_for_it(start_servers):
    cluster = start_servers(started=False, worker=1, ps=1)
    cluster.restart("worker")
    with tf.device("/job:ps"):
        variable = tf.Variable(1)
    config = tf.ConfigProto(operation_timeout_in_ms=200_000)
    with ThreadPoolExecutor() as pool, tf.Session(cluster.target(), config=config) as session:
        initialized = pool.submit(session.run, variable.initializer)
        wait_until(lambda: f"at {cluster.address('ps')} to come up" in waits(cluster.target(), 1))
        result = status(cluster.target())
        assert result.exit_code == 3
        assert re.search(r"/job:ps/task:0 +\S+ +DOWN\n +.*refused", result.output)
        result = status(cluster.address("ps").target)
        assert result.exit_code == 1
        assert f"cannot reach {cluster.address('ps')}" in result.output
        cluster.restart("ps")
        initialized.result()


@pytest.mark.timeout(120)
def test_a_frozen_task_holds_up_only_its_own_line(start_cluster):
    cluster = start_cluster(started=False, worker=1, ps=1)
    cluster.restart("ps")
    cluster.freeze("ps")
    with tf.train.Server(cluster.spec, "worker", 0) as server:
        ps, worker = tasks(server.target, "--timeout=2")
    assert (ps["up"], ps["error"], worker["up"]) == (False, "no answer in 2 s", True)
