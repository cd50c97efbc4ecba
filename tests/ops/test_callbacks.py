import threading

import numpy as np
import pytest

import tfmini as tf
from tests.support.differential import check_error


def test_values_go_in_and_come_out_as_copies():
    kept = np.zeros(2)

    def function(x, text):
        x += 1
        return x, text + b"!", kept

    x = tf.constant([1.0])
    outputs = tf.py_func(function, [x, "a"], [tf.float32, tf.string, tf.float64])
    result = tf.Session().run([x, *outputs])
    kept[:] = 1
    assert [np.array(each).tolist() for each in result] == [[1], [2], b"a!", [0, 0]]


@pytest.mark.parametrize("error", [ValueError, StopIteration, KeyError, NotImplementedError])
def test_exceptions_become_tensorflows_errors(error):
    def fail():
        raise error("on purpose")

    check_error(lambda tf: tf.py_func(fail, [], tf.float32), match="on purpose")


def test_a_result_of_the_wrong_type_is_refused():
    check_error(
        lambda tf: tf.py_func(lambda: 1.0, [], tf.float32), match="float64, but Tout says float32"
    )


def test_independent_nodes_run_in_parallel():
    both = threading.Barrier(2, timeout=60)
    waits = [tf.py_func(lambda: np.int32(both.wait()), [], tf.int32) for _ in range(2)]
    with tf.Session(config=tf.ConfigProto(inter_op_parallelism_threads=2)) as session:
        assert sorted(session.run(waits)) == [0, 1]


def test_one_inter_op_thread_keeps_everything_on_the_callers():
    where = [tf.py_func(lambda: np.uint64(threading.get_ident()), [], tf.uint64) for _ in range(3)]
    with tf.Session(config=tf.ConfigProto(inter_op_parallelism_threads=1)) as session:
        assert set(session.run(where)) == {threading.get_ident()}


def test_another_process_says_that_it_cannot_run_the_function(start_cluster):
    called = tf.py_func(lambda: np.int32(1), [], tf.int32)
    with (
        tf.Session(start_cluster(worker=1).target()) as session,
        pytest.raises(tf.errors.InvalidArgumentError, match="only in the process that defined it"),
    ):
        session.run(called)
