"""Whole models through real clusters, and scenario S25."""

import re
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

import tfmini as tf
from tfmini_tools.cli.regression import Regression, distance

WORKERS = ["/job:worker/task:0", "/job:worker/task:1"]


@pytest.fixture(params=["1", "0"], ids=["shared memory", "grpc"])
def transport(request, monkeypatch):
    monkeypatch.setenv("TFMINI_SHARED_MEMORY", request.param)


def test_the_published_regression_runs_locally():
    model = Regression()
    with tf.Session() as session:
        distances = list(map(distance, model.train(session), model.published))
    assert len(distances) == 21
    assert np.max(distances) <= 1e-4


def test_in_graph_replicas_over_two_ps_match_one_process(start_servers, transport):
    rng = np.random.default_rng(0)
    start, batches = rng.standard_normal((2, 100, 100), np.float32), rng.random((2, 8, 100))

    def train(target, ps, workers):
        with tf.Graph().as_default(), tf.Session(target) as session:
            weights = []
            for device, value in zip(ps, start):
                with tf.device(device):
                    weights.append(tf.Variable(value / 10))
            x, losses = tf.placeholder(tf.float32, [2, 8, 100]), []
            for index, device in enumerate(workers):
                with tf.device(device):
                    losses.append(
                        tf.reduce_mean((tf.tanh(x[index] @ weights[0]) @ weights[1]) ** 2)
                    )
            optimizer = tf.train.MomentumOptimizer(0.1, 0.9)
            step = optimizer.minimize(tf.add_n(losses), colocate_gradients_with_ops=True)
            session.run(tf.global_variables_initializer())
            for _ in range(5):
                session.run(step, {x: batches})
            return session.run(weights)

    cluster = start_servers(worker=2, ps=2)
    spread = train(cluster.remote_target(), ["/job:ps/task:0", "/job:ps/task:1"], WORKERS)
    np.testing.assert_allclose(spread, train("", ["", ""], ["", ""]), atol=1e-5)
    assert np.abs(spread - start / 10).max() > 1e-2


def test_between_graph_replicas_share_variables_and_lose_no_update(start_servers, transport):
    cluster = start_servers(worker=3, ps=2)

    def replica(index, steps):
        setter = tf.train.replica_device_setter(
            cluster=cluster.spec, worker_device=WORKERS[0][:-1] + str(index)
        )
        with (
            tf.Graph().as_default(),
            tf.device(setter),
            tf.Session(cluster.target("worker", index)) as session,
        ):
            small, large = tf.Variable(0.0), tf.Variable(tf.zeros([10_000]))
            assert small.device != large.device
            amount = tf.placeholder(tf.float32, [])
            step = [small.assign_add(amount * 2).op, large.assign_add(tf.fill([10_000], amount)).op]
            if not steps:
                session.run(tf.global_variables_initializer())
            for _ in range(steps):
                session.run(step, {amount: index + 1})
            return session.run([small, large])

    replica(0, 0)
    with ThreadPoolExecutor() as pool:
        list(pool.map(replica, range(3), [20] * 3))
    small, large = replica(0, 1)
    assert (small, set(large)) == (2 * 121, {121})


def test_branches_and_loops_span_tasks(start_servers, transport):
    with tf.device("/job:ps"):
        total = tf.Variable(0)
    taken = tf.placeholder(tf.bool, [])

    def body(i, seen):
        with tf.device(WORKERS[1]):
            square = i * i
        return i + 1, seen + total.assign_add(square)

    result = tf.cond(taken, lambda: tf.while_loop(lambda i, _: i < 4, body, [0, 0])[1], lambda: -1)
    with tf.Session(start_servers(worker=2, ps=1).target()) as session:
        session.run(total.initializer)
        assert [session.run(result, {taken: False}), session.run(total)] == [-1, 0]
        assert [session.run(result, {taken: True}), session.run(total)] == [20, 14]


def test_values_keep_their_type_and_belong_to_the_client(start_servers, transport):
    values = [np.array([b"a\0", b""], object), np.zeros((0, 3), np.float16), np.arange(50_000)]
    fed = [tf.placeholder(value.dtype) for value in values]
    with tf.device("/job:ps"):
        crossed = [tf.identity(each) for each in (*fed, *map(tf.constant, values))]
    fetches = [tf.identity(each) for each in crossed]
    cluster = start_servers(worker=1, ps=1)
    for target in (cluster.target(), cluster.remote_target()):
        with tf.Session(target) as session:
            kept = session.run(crossed + fetches, dict(zip(fed, values)))
            for array in session.run(crossed + fetches, dict(zip(fed, values))):
                array[...] = 7
            again = session.run(crossed + fetches, dict(zip(fed, values)))
        for got, expected in zip(kept + again, values * 8, strict=True):
            np.testing.assert_array_equal(got, expected, strict=True)


def test_a_remote_session_grows_reports_isolates_and_resets(start_servers):
    target = start_servers(worker=1, ps=1).remote_target()
    with tf.device("/job:ps"):
        variable = tf.Variable(3)
    with tf.Session(target) as session:
        session.run(variable.initializer)
        metadata, options = tf.RunMetadata(), tf.RunOptions(output_partition_graphs=True)
        assert session.run(variable * 2, options=options, run_metadata=metadata) == 6
        assert len(metadata.partition_graphs) == 2
        assert metadata.passes[0].name == "prune"
        assert [device.name.split("/")[1] for device in session.list_devices()] == [
            "job:worker",
            "job:ps",
        ]
    known = tf.is_variable_initialized(variable)
    with tf.Session(target, config=tf.ConfigProto(isolate_session_state=True)) as session:
        assert not session.run(known)
    with tf.Session(target) as session:
        assert session.run(known)
        tf.Session.reset(target)
        with pytest.raises(tf.errors.AbortedError):
            session.run(known)
    with tf.Session(target) as session:
        assert not session.run(known)


def test_a_remote_client_loads_no_kernel_and_leaves_no_session(start_servers):
    cluster = start_servers(worker=1)
    script = (
        "import sys, tfmini as tf; session = tf.Session(sys.argv[1]);"
        "print(session.run(tf.constant(2) * 3), {name.split('.')[0] for name in sys.modules}"
        " & {'llvmlite', 'tfmini_worker', 'tfmini_master', 'click'})"
    )
    done = subprocess.run(
        [sys.executable, "-c", script, cluster.target()], capture_output=True, text=True
    )
    assert (done.stdout, done.stderr) == ("6 set()\n", "")
    assert not cluster.task("worker").master.sessions


def test_a_forked_child_leaves_its_parents_session_alone(start_servers):
    script = (
        "import os, sys, tfmini as tf; session = tf.Session(sys.argv[1]); six = tf.constant(2) * 3;"
        "session.run(six); os.fork() or sys.exit(); os.wait(); print(session.run(six))"
    )
    command = [sys.executable, "-c", script, start_servers(worker=1).target()]
    assert subprocess.run(command, stdout=subprocess.PIPE, text=True, timeout=60).stdout == "6\n"


def test_a_steady_step_costs_a_ps_four_frames(start_servers, monkeypatch, capsys):
    monkeypatch.setenv("TFMINI_DEBUG", "rpc")
    model = Regression("/job:ps", ["/job:worker"])
    with tf.Session(start_servers(worker=1, ps=1).target()) as session:
        session.run(model.initializer)
        session.run(model.step, model.feeds)
        capsys.readouterr()
        session.run(model.step, model.feeds)
        dumped = capsys.readouterr().err
    frames = re.findall(r"== rpc (\w+) /job:ps.*\n(\w+)", dumped)
    assert sorted(frames) == [
        ("from", "NOTE"),
        ("from", "REPLY"),
        ("to", "NOTE"),
        ("to", "REQUEST"),
    ]


def resident_megabytes(pid):
    return int(Path(f"/proc/{pid}/statm").read_text().split()[1]) * 4096 / 1e6


@pytest.mark.parametrize(
    ("jit", "steps"),
    [("0", 2_000), ("1", 2_000), pytest.param("1", 20_000, marks=pytest.mark.slow)],
)
def test_s25_fresh_feeds_make_no_process_grow(start_cluster, monkeypatch, jit, steps):
    monkeypatch.setenv("TFMINI_JIT", jit)  # or LLVM would be loaded between the two measurements
    cluster = start_cluster(worker=1, ps=1)
    x = tf.placeholder(tf.float32, [25_000])
    with tf.device("/job:ps"):
        total = tf.Variable(tf.zeros([25_000]))
    step, initializer = total.assign_add(x * 2)[0], total.initializer
    tf.get_default_graph().finalize()
    pids = ["self", *(process.pid for process in cluster.processes.values())]
    with tf.Session(cluster.target()) as session:
        session.run(initializer)
        for number in range(steps):
            if number == 1000:
                before = np.array([*map(resident_megabytes, pids)])
            last = session.run(step, {x: np.ones(25_000, np.float32)})
        assert last == 2 * steps
        assert ([*map(resident_megabytes, pids)] - before).max() < 20


@pytest.mark.slow
def test_a_constant_and_a_fetch_pass_two_gigabytes(start_servers, monkeypatch):
    monkeypatch.setenv("TFMINI_SHARED_MEMORY", "0")
    row = np.arange(251, dtype=np.uint8)
    with tf.device("/job:ps"):
        constant = tf.constant(np.tile(row, (2**31 // 251 + 10, 1)))
    with tf.Session(start_servers(worker=1, ps=1).target()) as session:
        fetched = session.run(constant)
    assert fetched.nbytes > 2**31
    np.testing.assert_array_equal([fetched.min(axis=0), fetched.max(axis=0)], [row, row])
