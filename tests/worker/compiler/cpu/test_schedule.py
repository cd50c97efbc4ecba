"""Compiled updates work in place, and still wait for every check and every read."""

import numpy as np
import pytest

import tfmini as tf
from tests.support.compiled import compare
from tests.support.differential import rand
from tests.support.runtime import open_session


@pytest.mark.parametrize(
    "rearranged",
    [tf.transpose, lambda v: v[::-1], lambda v: v[:1]],
    ids=["turned", "flipped", "first row"],
)
def test_an_update_may_read_its_variable_at_other_positions(rearranged):
    def build():
        v = tf.Variable(rand(40, 40))
        return v.assign_add(tf.broadcast_to(rearranged(v), [40, 40])).op

    assert len(compare(build, runs=2)) == 1


def test_an_update_that_could_join_an_early_loop_waits_for_a_later_check():
    v, x, index = (
        tf.Variable(tf.zeros([5])),
        tf.placeholder(tf.float32, [5]),
        tf.placeholder(tf.int32, []),
    )
    doubled = x * 2
    step = [v.assign_add(doubled).op, tf.gather(doubled, index)]
    with open_session(jit=True) as session:
        session.run(v.initializer)
        session.run(step, {x: np.ones(5), index: 0})
        with pytest.raises(tf.errors.InvalidArgumentError):
            session.run(step, {x: np.ones(5), index: 5})
        assert session.run(v).tolist() == [2] * 5
