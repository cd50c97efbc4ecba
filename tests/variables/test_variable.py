import numpy as np
import pytest

import tfmini as tf
from tests.support.differential import check_error, check_op, rand
from tests.support.oracle import tensorflow
from tests.support.runtime import open_session


def test_its_nodes_are_tensorflows():
    def nodes(tf):
        with tf.Graph().as_default() as graph:
            tf.Variable([1.0, 2.0], name="v")
            with tf.name_scope("inner"):
                tf.Variable(lambda: 3).assign_add(1)
            tf.global_variables_initializer()
        return [(op.name, op.type, [x.name for x in op.inputs]) for op in graph.get_operations()]

    assert nodes(tf) == nodes(tensorflow())


def test_assignments():
    def build(tf, x):
        a, b, c = (tf.Variable(np.ones((2, 3), np.float32)) for _ in range(3))
        loose = tf.Variable([1.0], validate_shape=False, trainable=False)
        reshaped = tf.assign(loose, x, validate_shape=False)
        return a.assign(x), b.assign_add(x), tf.assign_sub(c, x), reshaped

    check_op(build, rand(2, 3), order=0, runs=2)


def test_assignment_to_slices():
    def build(tf, row):
        a, b, c = (tf.Variable(np.ones((3, 2), np.float32)) for _ in range(3))
        return a[1].assign(row), b[::-2].assign(row), c[-1, 0].assign(7.0)

    check_op(build, rand(2), order=0)
    check_error(lambda tf, x: tf.Variable(tf.ones([3, 2]))[0].assign(x), rand(3))


def test_separate_initializers_may_run_in_one_step():
    first = tf.Variable(tf.random_normal([3]))
    second = tf.Variable(first * 2)
    with tf.Session() as session:
        session.run([second.initializer, first.initializer])
        np.testing.assert_array_equal(second.eval(), first.eval() * 2)


def test_count_up_to_stops_at_its_limit():
    counter = tf.Variable(0)
    count = counter.count_up_to(2)
    with tf.Session() as session:
        counter.initializer.run()
        assert [count.eval(), count.eval()] == [0, 1]
        with pytest.raises(tf.errors.OutOfRangeError, match="limit"):
            count.eval()
        assert session.run(counter) == 2


@pytest.mark.parametrize("on_cluster", [False, True])
def test_one_step_initializes_variables_that_depend_on_others(on_cluster):
    with tf.device("/job:ps" if on_cluster else None):
        first = tf.Variable(tf.random_normal([3]))
    second = tf.Variable(first * 2)
    third = tf.Variable(second.initialized_value() + first)
    with open_session(on_cluster=on_cluster) as session:
        initialize = tf.global_variables_initializer()
        for _ in range(2):
            session.run(initialize)
            a, b, c = session.run([first, second, third])
            np.testing.assert_array_equal([b, c], [a * 2, a * 2 + a])
        first.load([1, 2, 3], session)
        session.run(second.initializer)
        np.testing.assert_array_equal(session.run([first, second]), [[1, 2, 3], [2, 4, 6]])


@pytest.mark.parametrize("reader", ["/job:ps", "/job:worker/task:1"])
def test_a_read_keeps_its_value_after_a_later_write(reader):
    with tf.device("/job:ps"):
        v = tf.Variable(5)
    with tf.device(reader):
        before = tf.identity(v)
    with tf.control_dependencies([before]):
        after = v.assign_add(1)
    with open_session(on_cluster=True) as session:
        for _ in range(20):
            session.run(v.initializer)
            assert session.run([before, after]) == [5, 6]


def test_uninitialized_variables_are_reported():
    ready, missing = tf.Variable(1, name="ready"), tf.Variable(2, name="missing")
    report, check = tf.report_uninitialized_variables(), tf.assert_variables_initialized()
    with tf.Session() as session:
        ready.initializer.run()
        assert report.eval().tolist() == [b"missing"]
        with pytest.raises(tf.errors.FailedPreconditionError, match="missing"):
            session.run(check)
        missing.initializer.run()
        assert report.eval().tolist() == []
        assert tf.report_uninitialized_variables([]).eval().tolist() == []


def test_protos_are_tensorflows_and_come_back():
    def part(tf):
        with tf.variable_scope("outer", partitioner=tf.fixed_size_partitioner(2)):
            return list(tf.get_variable("p", [5, 3], initializer=tf.zeros_initializer()))[1]

    with tensorflow().Graph().as_default():
        want = part(tensorflow()).to_proto("outer").SerializeToString()
    saved = part(tf).to_proto("outer")
    assert saved == type(saved).FromString(want)
    back = tf.Variable.from_proto(saved, "outer")
    assert (back.name, back._save_slice_info.spec) == ("outer/p/part_1:0", "5 3 3,2:0,3")


def test_an_initializer_function_goes_where_its_variable_goes():
    with tf.device(tf.train.replica_device_setter(1)):
        v = tf.get_variable("v", [2])
    assert v.initial_value.op.colocation_groups() == [b"loc:@v"]
    assert (v.device, v.initial_value.device) == ("/job:ps/task:0", "")


@pytest.mark.parametrize(
    "build",
    [
        lambda tf: tf.Variable(),
        lambda tf: tf.Variable(tf.placeholder(tf.float32, [None])),
        lambda tf: tf.Variable(1.0, collections="name"),
        lambda tf: tf.Variable([1.0]).assign([1.0, 2.0]),
        lambda tf: tf.Variable(1.0).assign(tf.constant(1)),
    ],
)
def test_bad_arguments(build):
    check_error(build)
