import signal
import subprocess
import sys
import threading

import numpy as np
import pytest

import tfmini as tf
from tests.support.differential import check_error, check_op, rand


def filled(tf, queue, values, then):
    with tf.control_dependencies([queue.enqueue_many(values)]):
        return then(queue)


def test_elements_leave_as_in_tensorflow():
    rows = rand(6, 2)
    check_op(
        lambda tf, x: filled(
            tf, tf.FIFOQueue(9, tf.float32, [2]), [x], lambda q: q.dequeue_many(4)
        ),
        rows,
        order=0,
        other_sizes=False,
    )
    check_op(
        lambda tf, x: filled(
            tf,
            tf.RandomShuffleQueue(99, 1, [tf.float32], [[2]], ["x"], seed=5),
            {"x": x},
            lambda q: q.dequeue_many(5),
        ),
        rows,
        order=0,
        other_sizes=False,
        runs=2,
    )

    def padded(tf, x):
        queue = tf.PaddingFIFOQueue(9, [tf.float32], [[None]])
        with tf.control_dependencies([queue.enqueue([x[0, :1]])]):
            return filled(tf, queue, [x], lambda q: q.dequeue_many(2))

    check_op(padded, rows, order=0, other_sizes=False)


def test_an_element_of_the_wrong_shape_is_refused():
    check_error(
        lambda tf, x: tf.FIFOQueue(1, tf.float32, [3]).enqueue([x]),
        rand(2),
        known_shapes=False,
        match=r"\[3\].*\[2\]",
    )


def test_closing():
    queue = tf.FIFOQueue(5, tf.int32, [()])
    with tf.Session() as session:
        session.run(queue.enqueue_many([[1, 2, 3]]))
        session.run(queue.close())
        with pytest.raises(tf.errors.CancelledError, match="closed"):
            session.run(queue.enqueue(4))
        with pytest.raises(tf.errors.OutOfRangeError, match="3 elements of the 4"):
            session.run(queue.dequeue_many(4))
        assert session.run([queue.size(), queue.is_closed()]) == [3, True]
        assert session.run(queue.dequeue_up_to(4)).tolist() == [1, 2, 3]


def test_a_batch_may_be_larger_than_the_queue():
    queue = tf.FIFOQueue(2, tf.int32, [()])
    _, batch = tf.Session().run([queue.enqueue_many([np.arange(7)]), queue.dequeue_many(7)])
    assert batch.tolist() == list(range(7))


@pytest.mark.parametrize("where", ["local", "ps"])
def test_s10_abandoned_steps_consume_nothing(where, start_cluster):
    target = start_cluster(worker=1, ps=1).target() if where == "ps" else ""
    with tf.device("/job:ps" if target else None):
        queue = tf.FIFOQueue(3, tf.int32)
    element = queue.dequeue() + 0
    with tf.Session(target) as session:
        session.run(queue.size())
        threads = threading.active_count()
        for _ in range(50):
            with pytest.raises(tf.errors.DeadlineExceededError):
                session.run(element, options=tf.RunOptions(timeout_in_ms=20))
        assert threading.active_count() <= threads + 3
        session.run(queue.enqueue(7))
        assert session.run(element) == 7


INTERRUPTED = """
import sys, tfmini as tf
with tf.device("/job:ps"):
    queue = tf.FIFOQueue(3, tf.int32)
    begun = tf.FIFOQueue(1, tf.int32, shared_name="begun")
with tf.Session(sys.argv[1]) as session:
    try:
        session.run([begun.enqueue(1), queue.dequeue() + 0])
    except KeyboardInterrupt:
        session.run(queue.enqueue(7))
        print(session.run(queue.dequeue()))
"""


def test_s11_ctrl_c_cancels_the_step_on_every_task(start_cluster):
    target = start_cluster(worker=1, ps=1).target()
    with tf.device("/job:ps"):
        begun = tf.FIFOQueue(1, tf.int32, shared_name="begun")
    restore = lambda: signal.signal(signal.SIGINT, signal.default_int_handler)  # noqa: E731
    client = subprocess.Popen(
        [sys.executable, "-c", INTERRUPTED, target], stdout=subprocess.PIPE, preexec_fn=restore
    )
    try:
        with tf.Session(target) as session:
            session.run(begun.dequeue(), options=tf.RunOptions(timeout_in_ms=60_000))
        client.send_signal(signal.SIGINT)
        assert client.communicate(timeout=60)[0] == b"7\n"
    finally:
        client.kill()
        client.wait()


def test_closing_the_session_ends_a_blocked_step():
    queue, begun, errors = tf.FIFOQueue(1, tf.int32), tf.FIFOQueue(1, tf.int32), []
    blocked, session = [begun.enqueue(1), queue.dequeue()], tf.Session()

    def run_blocked():
        with pytest.raises(tf.errors.CancelledError) as raised:
            session.run(blocked)
        errors.append(raised)

    thread = threading.Thread(target=run_blocked)
    thread.start()
    session.run(begun.dequeue())
    session.close()
    thread.join()
    assert "closed" in errors[0].value.message
