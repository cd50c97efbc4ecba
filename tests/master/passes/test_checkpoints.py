"""Saving in place and restoring without a copy must not show in the values."""

import pytest

import tfmini as tf
from tests.support.runtime import open_session
from tfmini.framework.build import build_operation


@pytest.mark.parametrize(
    "write",
    [
        lambda v: v.assign_add(1.0),
        lambda v: v.assign_add(v),
        lambda v: tf.while_loop(lambda x: x < 2, v.assign_add, [v]),
    ],
    ids=["unrelated", "of the same read", "in a loop"],
)
def test_a_save_that_starts_late_holds_the_value_that_it_read(tmp_path, write):
    v, prefix = tf.Variable(1.0), str(tmp_path / "m")
    before = tf.identity(v)
    with tf.control_dependencies([write(v)]):
        late = tf.identity(prefix)
    save = build_operation("SaveV2", late, ["v"], [""], [before])
    with open_session() as session:
        session.run(v.initializer)
        session.run(save)
        assert session.run(v) == 2
    assert tf.train.load_variable(prefix, "v") == 1


def test_variables_restored_from_one_tensor_do_not_share_it(tmp_path):
    a, b, prefix = tf.Variable([1.0, 2.0]), tf.Variable([0.0, 0.0]), str(tmp_path / "m")
    (saved,) = build_operation("RestoreV2", prefix, ["a"], [""], dtypes=[tf.float32]).outputs
    with open_session() as session:
        session.run(a.initializer)
        session.run(build_operation("SaveV2", prefix, ["a"], [""], [a]))
        session.run([a.assign(saved).op, b.assign(saved).op])
        session.run(a.assign_add([1.0, 1.0]).op)
        assert session.run(b).tolist() == [1, 2]
