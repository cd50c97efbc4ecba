"""Whole jobs, with each task in a process of its own."""

import json
import signal
import subprocess
import sys
from pathlib import Path

import pytest

import tfmini as tf
from tests.support.cluster import PATIENCE_SECONDS, wait_until


class Worker:
    def __init__(self, cluster, index, folder, **options):
        script = Path(__file__).with_name("replica.py")
        arguments = [
            json.dumps(cluster.spec.as_dict()),
            str(index),
            json.dumps({"folder": str(folder), **options}),
        ]
        self._out, self._log = folder / f"{index}.out", folder / f"{index}.log"
        with self._out.open("w") as out, self._log.open("w") as log:
            self.process = cluster.processes["worker", index] = subprocess.Popen(
                [sys.executable, script, *arguments], stdin=subprocess.PIPE, stdout=out, stderr=log
            )

    def lines(self):
        return self._out.read_text().split("\n")[:-1]

    def steps(self):
        return [int(line) for line in self.lines() if line.isdigit()]

    def log(self):
        return self._log.read_text()

    def assert_exits_cleanly(self):
        assert self.process.wait(PATIENCE_SECONDS) == 0, self.log()
        assert "Traceback" not in self.log()


def saved(folder):
    return [tf.train.load_variable(str(folder), name) for name in ("global_step", "weight")]


@pytest.mark.parametrize(("order", "hook"), [([1, "ps", 0], True), ([0, 1, "ps"], False)])
def test_synchronous_tasks_start_in_any_order_with_or_without_the_hook(
    start_cluster, tmp_path, order, hook
):
    cluster, workers = start_cluster(started=False, ps=1, worker=2), []
    for task in order:
        if task == "ps":
            cluster.restart("ps")
        else:
            workers.append(Worker(cluster, task, tmp_path, aggregate=2, hook=hook, last_step=5))
            cluster.wait_until_serving("worker", task)
    for worker in workers:
        worker.assert_exits_cleanly()
        assert worker.steps() == [1, 2, 3, 4, 5]
    assert saved(tmp_path) == [5, 5]


def test_every_worker_exits_when_the_chief_leaves_one_in_mid_step(start_cluster, tmp_path):
    cluster = start_cluster(started=False, ps=1, worker=3)
    cluster.restart("ps")
    options = {"aggregate": 2, "last_step": 50}
    chief, held = (
        Worker(cluster, 0, tmp_path, **options),
        Worker(cluster, 2, tmp_path, held=True, aggregate=2),
    )
    wait_until(held.lines)
    other = Worker(cluster, 1, tmp_path, **options)
    chief.assert_exits_cleanly()
    held.process.stdin.close()
    for worker in (held, other):
        worker.assert_exits_cleanly()
    assert "the chief has ended training, at step 50" in held.log()
    assert saved(tmp_path) == [50, 50]


@pytest.mark.parametrize("aggregate", [0, 2])
def test_training_goes_on_from_the_newest_checkpoint_when_a_killed_ps_is_back(
    start_cluster, tmp_path, aggregate
):
    cluster = start_cluster(started=False, ps=1, worker=2)
    cluster.restart("ps")
    chief, other = workers = [
        Worker(cluster, index, tmp_path, aggregate=aggregate) for index in (0, 1)
    ]
    wait_until(lambda: all(max(worker.steps(), default=0) > 25 for worker in workers))
    cluster.kill("ps")
    wait_until(lambda: all("Recovering" in worker.log() for worker in workers))
    newest, before = (
        tf.train.latest_checkpoint(tmp_path),
        [len(worker.steps()) for worker in workers],
    )
    step = saved(tmp_path)[0]
    cluster.restart("ps")
    wait_until(lambda: all(len(each.steps()) > count + 3 for each, count in zip(workers, before)))
    assert f"Training goes on from {newest}" in chief.log()
    resumed = min(each.steps()[count] for each, count in zip(workers, before))
    assert 0 < step < resumed <= step + (1 if aggregate else 2)  # both may step at once

    # Without its partner a synchronous chief is blocked in a round, which Ctrl-C must end too.
    for worker in (other, chief):
        worker.process.send_signal(signal.SIGINT)
        assert worker.process.wait(PATIENCE_SECONDS) == -signal.SIGINT
    step, weight = saved(tmp_path)
    assert weight == step or not aggregate


def test_a_synchronous_job_outlasts_the_preemption_of_each_replica(start_cluster, tmp_path):
    cluster = start_cluster(started=False, ps=1, worker=2)
    cluster.restart("ps")
    workers = [Worker(cluster, index, tmp_path, aggregate=2) for index in (0, 1)]
    for index in (1, 0):
        wait_until(lambda: all(len(each.steps()) > 2 for each in workers))
        workers[index].process.terminate()
        assert workers[index].process.wait(PATIENCE_SECONDS) == 143
        reached = workers[index].steps()[-1]
        if index == 0:
            step, weight = saved(tmp_path)
            assert reached <= step == weight
        workers[index] = Worker(cluster, index, tmp_path, aggregate=2)
        assert wait_until(workers[index].steps)[0] > reached
    assert [each.process.poll() for each in workers] == [None, None]
