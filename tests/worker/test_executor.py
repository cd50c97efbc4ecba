import threading

import pytest

import tfmini as tf
from tests.support.differential import rand
from tests.support.runtime import open_session
from tfmini.framework.build import build_operation


def transposed_convolution(x, sizes):
    return tf.nn.conv2d_transpose(x[None, ..., None], tf.ones([2, 2, 1, 1]), sizes, 2)


@pytest.mark.parametrize("jit", [False, True])
@pytest.mark.parametrize(
    ("build", "good", "bad"),
    [
        (lambda x, sizes: tf.random_uniform(sizes), [1, 2], [-1, 2]),
        (lambda x, count: tf.multinomial(x, count[0]), [1], [-1]),
        (transposed_convolution, [1, 4, 6, 1], [2, 4, 6, 1]),
    ],
)
def test_a_value_that_a_shape_rule_checks_is_checked_in_every_step(build, good, bad, jit):
    x, sizes = tf.placeholder(tf.float32, [2, 3]), tf.placeholder(tf.int32, [len(good)])
    result = build(x, sizes)
    with open_session(jit=jit) as session:
        session.run(result, {x: rand(2, 3), sizes: good})
        with pytest.raises(tf.errors.InvalidArgumentError):
            session.run(result, {x: rand(2, 3), sizes: bad})


@pytest.mark.parametrize("jit", [False, True])
def test_what_waits_for_the_result_of_an_inner_branch_dies_with_it(jit):
    taken, count = tf.placeholder(tf.bool, []), tf.Variable(0)
    _, inside = build_operation("Switch", 1, taken).outputs
    merged, _ = build_operation("Merge", [inside + 1, inside + 2]).outputs
    with tf.control_dependencies([merged]):
        bump = count.assign_add(1).op
    with open_session(jit=jit) as session:
        session.run(count.initializer)
        for value in (False, True):
            session.run(bump, {taken: value})
            assert session.run(count) == value


def test_a_failed_step_ends_only_when_its_other_threads_have():
    started, failed, returned = (threading.Event() for _ in range(3))
    outlived = []

    def slow():
        started.set()
        failed.wait(20)
        outlived.append(returned.wait(0.3))  # which must not happen while this runs

    def fail():
        started.wait(20)
        failed.set()
        raise ValueError("on purpose")

    step = [tf.py_func(each, [], []) for each in (slow, fail)]
    with open_session(inter_op_parallelism_threads=2) as session:
        with pytest.raises(tf.errors.InvalidArgumentError, match="on purpose"):
            session.run(step)
        finished = list(outlived)
        returned.set()
    assert finished == [False]
