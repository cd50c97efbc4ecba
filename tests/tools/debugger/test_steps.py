"""A watched step shows every tensor, in order, and computes what the plain step does."""

import contextlib
import re
import threading
from dataclasses import replace

import numpy as np
import pytest

import tfmini as tf
from tests.support.runtime import open_session, spread_over_tasks
from tfmini_tools.debugger import steps
from tfmini_tools.debugger.record import in_execution_order
from tfmini_worker.state import watchlog


def values(record, name):
    return [each.value.tolist() for each in record.named(name)]


def assert_in_order(record):
    for tensor in record.tensors:
        for name, source in record.inputs_of(tensor):
            assert source is not None or not record.named(name), (tensor.label, name)


@pytest.mark.parametrize("jit", [False, True])
def test_folded_merged_and_fused_tensors_are_all_seen(watcher, jit):
    x = tf.placeholder(tf.float32, [2], "x")
    folded = tf.add(1.0, 2.0, "folded")
    total = tf.add(tf.square(x, "a"), tf.square(x, "twin"), "sum") * folded
    with open_session(jit=jit) as session:
        session.run(total, {x: [5, 6]})
        record = watcher.run(session, total, {x: [1, 2]})
    expected = {"x": [1, 2], "folded": 3, "a": [1, 4], "twin": [1, 4], "sum": [2, 8]}
    assert {name: values(record, name)[0] for name in expected} == expected
    assert watcher.result.tolist() == [6, 24]
    assert_in_order(record)


def test_watching_changes_nothing_and_runs_nothing_twice(watcher):
    calls = []

    def train(watched):
        with tf.Graph().as_default(), open_session() as session:
            tf.set_random_seed(3)
            row = tf.data.Dataset.range(9).make_one_shot_iterator().get_next()
            noted = tf.py_func(lambda n: calls.append(int(n)) or np.float32(n), [row], tf.float32)
            w = tf.Variable(tf.random_normal([3]))
            loss = tf.reduce_sum(tf.square(tf.nn.dropout(w, 0.7) - noted))
            step = tf.train.AdamOptimizer(0.1).minimize(loss)
            session.run(tf.global_variables_initializer())
            losses = []
            for number in range(6):
                with steps.attached(watcher) if number in watched else contextlib.nullcontext():
                    losses.append(session.run([loss, step])[0])
            return losses, session.run(w).tolist()

    assert train(watched=(1, 2, 4)) == train(watched=())
    assert calls == [*range(6)] * 2


def test_a_variable_is_seen_before_and_after_its_update(watcher):
    v = tf.Variable([1.0, 2.0], name="v")
    update = tf.assign_add(v, v * 2, name="update")
    with tf.Session() as session:
        session.run(v.initializer)
        record = watcher.run(session, update)
    assert values(record, "v/read") == [[1, 2]]
    assert values(record, "update") == [[3, 6]]


@pytest.mark.parametrize("skew", [-1e6, 1e6])
@pytest.mark.parametrize("use_resource", [False, True])
def test_each_op_is_given_the_value_that_it_read_whichever_task_was_first(
    watcher, use_resource, skew
):
    with tf.device("/job:worker/task:0"):
        v = tf.Variable(1.0, name="v", use_resource=use_resource)
    with tf.device("/job:worker/task:1"):
        before = tf.negative(v, "before")
        with tf.control_dependencies([v.assign_add(1.0)]):
            between = tf.negative(v.read_value(), "between")
            second = v.assign_add(2.0)
        after = tf.negative(second, "after")
    with open_session(on_cluster=True) as session:
        session.run(v.initializer)
        record = watcher.run(session, [before, between, after])
    assert watcher.result == [-1, -2, -4]
    skewed = [replace(t, time=t.time + skew * ("task:1" in t.device)) for t in record.tensors]
    watcher.record = record = replace(record, tensors=in_execution_order(skewed))
    for name, expected in {"before": 1, "between": 2, "after": 4}.items():
        (tensor,) = record.named(name)
        while tensor.is_computed and record.op(tensor.node) in ("Neg", "Identity"):
            ((_, tensor),) = record.inputs_of(tensor)
            assert tensor.value == expected
    assert all("task:0" in each.device for each in record.named("v"))
    assert re.search(r"inputs .* float32\[\] +1 \(one of", watcher.say("ni before"))


@pytest.mark.parametrize("on_cluster", [False, True])
def test_loops_are_seen_by_iteration_and_branches_only_when_taken(watcher, on_cluster):
    def outer(i, total):
        def inner(j, total):
            odd = tf.equal(j % 2, 1)
            gain = tf.cond(odd, lambda: tf.add(j, 10 * i, "odd"), lambda: tf.negative(j, "even"))
            return j + 1, total + gain

        return i + 1, tf.while_loop(lambda j, _: j < 3, inner, [0, total], name="in")[1]

    with tf.device(spread_over_tasks() if on_cluster else None):
        total = tf.while_loop(lambda i, _: i < 2, outer, [0, 0], name="out")[1]
    with open_session(on_cluster=on_cluster, jit=True) as session:
        record = watcher.run(session, total)
    seen = {
        branch: {each.iteration: each.value for each in record.named(f"out/in/cond/{branch}")}
        for branch in ("odd", "even")
    }
    assert seen["odd"] == {(0, 1): 1, (1, 1): 11}
    assert seen["even"] == {(0, 0): 0, (0, 2): -2, (1, 0): 0, (1, 2): -2}
    assert watcher.result == 8
    assert_in_order(record)
    assert {each.node for each in record.tensors} <= set(record.nodes)


def across_tasks():
    x = tf.placeholder(tf.float32, name="x")
    with tf.device("/job:ps"):
        first = tf.add(x, 1.0, "first")
    with tf.device("/job:worker/task:1"):
        second = tf.check_numerics(tf.log(first, "log"), "bad", "checked")
    with tf.device("/job:ps"):
        return x, tf.negative(second, "last")


def test_other_tasks_are_seen_through_a_remote_master_even_when_the_step_fails(
    watcher, start_servers
):
    servers = start_servers(worker=2, ps=1)
    x, last = across_tasks()
    with tf.Session(servers.remote_target()) as session:
        record = watcher.run(session, last, {x: 0})
        tasks = {each.node: each.device for each in record.tensors}
        assert "worker/replica:0/task:1" in tasks["log"] and "job:ps" in tasks["last"]
        record = watcher.run(session, last, {x: -2})
    assert isinstance(watcher.error, tf.errors.InvalidArgumentError)
    assert values(record, "first") == [-1] and record.named("log")[0].nans == 1
    assert not record.named("last")


def test_the_order_survives_a_wrong_clock(watcher):
    x, last = across_tasks()
    with open_session(on_cluster=True) as session:
        record = watcher.run(session, last, {x: 0})
    skewed = [replace(t, time=t.time - 1e6 * ("task:1" in t.device)) for t in record.tensors]
    order = [each.node for each in in_execution_order(skewed) if each.is_computed]
    assert order == ["first", "log", "checked", "last"]


def test_threads_do_not_see_each_others_steps(watcher):
    queue = tf.FIFOQueue(1, tf.int32, shapes=[()])
    x = tf.placeholder(tf.int32, [], "x")
    taken, put = tf.add(queue.dequeue("taken"), x), queue.enqueue(x * 2)
    other = type(watcher)()
    with tf.Session() as session:
        waiting = threading.Thread(target=other.run, args=(session, taken, {x: 1}))
        waiting.start()
        watcher.run(session, put, {x: 5})
        waiting.join()
    assert values(other.record, "x") == [1] and values(other.record, "taken") == [10]
    assert values(watcher.record, "x") == [5]


def test_a_tensor_too_large_to_keep_is_still_judged(watcher, monkeypatch):
    monkeypatch.setattr(watchlog, "MAX_TENSOR_BYTES", 16)
    with tf.Session() as session:
        record = watcher.run(session, tf.log(tf.range(-1.0, 8.0), "log"))
    (log,) = record.named("log")
    assert (log.value, log.nans, log.infs, log.shape) == (None, 1, 1, (9,))
    assert "too large" in watcher.say("pt log") and "Log 'log' made NaN" in watcher.say("nan")


def test_a_step_that_cannot_be_planned_gives_its_error(watcher):
    with tf.Session() as session:
        record = watcher.run(session, tf.placeholder(tf.float32, name="x") + 1)
    assert "add 'x:0' to feed_dict" in record.error and not record.tensors


def test_a_fed_tensor_in_the_middle_and_strings_keep_their_names(watcher):
    middle = tf.constant([b"a"], name="middle")
    with tf.Session() as session:
        record = watcher.run(session, tf.add(middle, middle, "both"), {middle: [b"\xff"]})
    assert values(record, "middle") == [[b"\xff"]] and values(record, "both") == [[b"\xff\xff"]]


@pytest.mark.parametrize("on_cluster", [False, True])
def test_a_whole_program_runs_watched_as_it_does_unwatched(tmp_path, on_cluster):
    class Checker:
        def step(self, step):
            result, error, record = step.watch(1)
            assert error is None
            assert_in_order(record)
            return result

    def program():
        tf.set_random_seed(1)
        with tf.device(tf.train.replica_device_setter(1) if on_cluster else None):
            data = tf.data.Dataset.range(60).map(lambda n: n % 7).batch(3).batch(2)
            ids = tf.reshape(data.make_one_shot_iterator().get_next(), [2, 3])
            table = tf.get_variable("table", [7, 4], partitioner=tf.fixed_size_partitioner(2))
            rows, cell = tf.nn.embedding_lookup(table, ids), tf.nn.rnn_cell.GRUCell(4)
            outputs, _ = tf.nn.dynamic_rnn(cell, rows, [3, 2], dtype=tf.float32)
            normal = tf.layers.batch_normalization(outputs, training=tf.constant(True))
            loss = tf.reduce_mean(tf.square(normal - rows))
            with tf.control_dependencies(tf.get_collection(tf.GraphKeys.UPDATE_OPS)):
                train = tf.train.AdamOptimizer(0.1).minimize(loss)
            summary, saver = tf.summary.scalar("loss", loss), tf.train.Saver()
        traced = tf.RunOptions(trace_level=tf.RunOptions.FULL_TRACE), tf.RunMetadata()
        with open_session(on_cluster=on_cluster) as session:
            session.run(tf.global_variables_initializer())
            saved = saver.save(session, str(tmp_path / "model"))
            losses = [session.run([loss, train, summary])[0] for _ in range(3)]
            saver.restore(session, saved)
            return [*losses, session.run(loss, None, *traced)]

    plain = program()
    with tf.Graph().as_default(), steps.attached(Checker()):
        assert program() == pytest.approx(plain, rel=1e-5)
