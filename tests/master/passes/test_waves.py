"""A wait inside a loop must hold up neither its task's other work nor its messages."""

import pytest

import tfmini as tf
from tests.support.graphs import PS
from tests.support.runtime import open_session


def dequeued_in_a_loop(queue):
    return tf.while_loop(lambda i, _: i < 1, lambda i, _: (i + 1, queue.dequeue()), [0, 0])[1]


@pytest.mark.parametrize("jit", [False, True])
def test_what_frees_a_waiting_loop_does_not_share_a_message_with_its_result(jit):
    queue, x = tf.FIFOQueue(1, tf.int32, shapes=[()]), tf.placeholder(tf.int32, [])
    taken, doubled = dequeued_in_a_loop(queue), x * 2
    with tf.device(PS):
        answer, result = doubled + 1, taken + 1
    with open_session(on_cluster=True, jit=jit, operation_timeout_in_ms=20_000) as session:
        assert session.run([result, queue.enqueue(answer)], {x: 3})[0] == 8
