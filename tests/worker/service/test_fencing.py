from concurrent.futures import ThreadPoolExecutor

import pytest

import tfmini as tf
from tests.support.cluster import wait_until


def test_an_evicted_step_never_writes_and_other_sessions_are_left_alone(start_servers):
    target = start_servers(worker=1, ps=1).target()
    with tf.device("/job:ps"):
        value = tf.Variable(0)
        arrived, gate = (tf.FIFOQueue(1, tf.int32, (), shared_name=name) for name in "ab")
        with tf.control_dependencies([arrived.enqueue(0)]):
            late_write = value.assign_add(gate.dequeue())
    with (
        tf.Session(target) as plain,
        tf.Session(target, config=tf.ConfigProto(evictable=True)) as worker,
        tf.Session(target, config=tf.ConfigProto(evicts=True)) as chief,
        ThreadPoolExecutor() as pool,
    ):
        plain.run(value.initializer)
        step = pool.submit(worker.run, late_write)
        wait_until(lambda: plain.run(arrived.size()))
        chief.run(value.assign(7))
        plain.run(gate.enqueue(100))
        for attempt in (step.result, lambda: worker.run(value)):
            with pytest.raises(tf.errors.AbortedError, match="the chief is restoring"):
                attempt()
        assert plain.run(value) == 7
