import numpy as np
import pytest

import tfmini as tf
from tests.support.graphs import OTHER_WORKER, PS, WORKER, of_type, stages
from tests.support.runtime import open_session


def messages(part, op_type):
    return {node.attrs["message"] for node in of_type(part, op_type)}


def test_a_tensor_crosses_once_to_each_task_that_uses_it():
    with tf.device(PS):
        x = tf.random_uniform([3])
    uses = [x + 1, x * 2]
    with tf.device(OTHER_WORKER):
        uses.append(-x)
    parts = stages(uses)
    assert [n.attrs["tensor_name"] for n in of_type(parts[PS], "_Send")] == [x.name] * 2
    assert len(of_type(parts[WORKER], "_Recv")) == len(of_type(parts[OTHER_WORKER], "_Recv")) == 1


def test_a_task_with_nothing_to_do_gets_no_part():
    x = tf.placeholder(tf.float32)
    with tf.device(PS):
        y = x * 2
    assert {WORKER, OTHER_WORKER, PS} & set(stages(y, [x])) == {PS}


def test_a_dense_training_step_is_one_message_each_way():
    x = tf.placeholder(tf.float32, [None, 3])
    with tf.device(tf.train.replica_device_setter(ps_tasks=1, worker_device=WORKER)):
        hidden = tf.tanh(tf.matmul(x, tf.Variable(tf.ones([3, 3]))) + tf.Variable(tf.ones([3])))
        loss = tf.reduce_mean(tf.matmul(hidden, tf.Variable(tf.ones([3, 1]))))
        train = tf.train.AdamOptimizer().minimize(loss)
    ps = stages([loss, train], [x])[PS]
    assert len(messages(ps, "_Send")) == len(messages(ps, "_Recv")) == 1


def test_a_round_trip_is_never_one_message_or_one_wave():
    x = tf.placeholder(tf.float32)
    first = tf.exp(x)
    with tf.device(PS):
        middle = first * 2
    last = tf.log(middle)
    with tf.device(PS):
        result = last + 1
    worker = stages(result, [x])[WORKER]
    assert len(messages(worker, "_Send")) == 2
    assert worker.nodes[first.op.name].attrs["_wave"] != worker.nodes[last.op.name].attrs["_wave"]


def test_only_distinct_rows_cross_from_a_table():
    values = np.arange(20, dtype=np.float32).reshape(10, 2)
    with tf.device(PS):
        table = tf.Variable(values)
    ids = tf.placeholder(tf.int64, [None, 2])
    rows = tf.nn.embedding_lookup(table, ids) * 1
    parts = stages(rows, [ids])
    (unique,) = of_type(parts[WORKER], "Unique")
    assert [n.attrs["tensor_name"] for n in of_type(parts[PS], "_Recv")] == [f"{unique.name}:0"]
    with open_session(on_cluster=True) as session:
        session.run(table.initializer)
        asked = [[3, 3], [7, 3]]
        np.testing.assert_array_equal(session.run(rows, {ids: asked}), values[asked])


@pytest.mark.parametrize("jit", [False, True])
def test_a_loop_is_cut_across_tasks_and_skipped_on_all_of_them(jit):
    with tf.device(PS):
        total = tf.Variable(0)
    taken = tf.placeholder(tf.bool, [])

    def body(i, seen):
        with tf.device(OTHER_WORKER):
            square = i * i
        return i + 1, seen + total.assign_add(square)

    result = tf.cond(taken, lambda: tf.while_loop(lambda i, _: i < 4, body, [0, 0])[1], lambda: -1)
    parts = stages(result, [taken])
    assert all(len(of_type(parts[task], "_While")) == 1 for task in (WORKER, OTHER_WORKER, PS))
    with open_session(on_cluster=True, jit=jit) as session:
        session.run(total.initializer)
        assert [session.run(result, {taken: False}), session.run(total)] == [-1, 0]
        assert [session.run(result, {taken: True}), session.run(total)] == [0 + 1 + 5 + 14, 14]


def test_a_failure_on_one_task_ends_the_step_on_all_and_the_next_runs():
    index = tf.placeholder(tf.int32, [])
    with tf.device(OTHER_WORKER):
        picked = tf.gather(tf.constant([1.0, 2.0]), index, name="pick")
    with tf.device(PS):
        doubled = picked * 2
    with open_session(on_cluster=True) as session:
        with pytest.raises(tf.errors.InvalidArgumentError, match="'pick'"):
            session.run(doubled + 1, {index: 5})
        assert session.run(doubled + 1, {index: 1}) == 5


def test_a_loop_across_tasks_writes_after_an_unordered_read():
    with tf.device(PS):
        table = tf.Variable([5])
    ids = late_ids = tf.placeholder(tf.int32, [1])
    for task in [OTHER_WORKER, WORKER] * 20:  # a loop that did not wait would be done long before
        with tf.device(task):
            late_ids *= 1
    seen = tf.gather(table, late_ids)
    loop = tf.while_loop(lambda i: i < 1, lambda i: i + table.assign_add([1])[0], [0])
    with open_session(on_cluster=True) as session:
        session.run(table.initializer)
        assert session.run([seen, loop], {ids: [0]})[0] == [5]
