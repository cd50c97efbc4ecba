import numpy as np
import pytest
from numpy.testing import assert_array_equal

import tfmini as tf

TABLE = np.arange(12, dtype=np.float32).reshape(4, 3)


@pytest.fixture
def folder(tmp_path):
    with tf.Graph().as_default(), tf.Session() as session:
        with tf.variable_scope("old"):
            tf.get_variable("table", initializer=TABLE, partitioner=tf.fixed_size_partitioner(2))
            tf.get_variable("bias", initializer=5.0)
        session.run(tf.global_variables_initializer())
        tf.train.Saver().save(session, tmp_path / "m", 1)
    return tmp_path


def test_reader(folder):
    assert tf.train.list_variables(folder) == [("old/bias", []), ("old/table", [4, 3])]
    assert_array_equal(tf.train.load_variable(folder, "old/table:0"), TABLE)
    reader = tf.train.NewCheckpointReader(folder / "m-1")
    assert reader.has_tensor("old/bias")
    assert not reader.has_tensor("bias")
    assert reader.get_variable_to_dtype_map()["old/bias"] is tf.float32
    assert reader.debug_string() == b"old/bias (DT_FLOAT) []\nold/table (DT_FLOAT) [4,3]\n"
    with pytest.raises(tf.errors.NotFoundError, match="saved as 'old/bias'"):
        reader.get_tensor("old/bais")


@pytest.mark.parametrize(
    "assignments",
    [
        lambda table, bias: {"old/": "new/"},
        lambda table, bias: {"old/table": table, "old/bias": bias},
        lambda table, bias: [("old/table", "new/table"), ("old/bias", "new/bias")],
        lambda table, bias: {"old/table": list(table), "old/bias": "new/bias"},
    ],
)
def test_init_from_checkpoint(folder, assignments):
    with tf.variable_scope("new"):
        table = tf.get_variable("table", (4, 3), partitioner=tf.fixed_size_partitioner(3))
        bias = tf.get_variable("bias", ())
    other = tf.Variable(1.0)
    tf.train.init_from_checkpoint(folder, assignments(table, bias))
    copy = tf.Variable(bias.initialized_value() * 2)
    with tf.Session() as session:
        session.run(tf.global_variables_initializer())
        assert_array_equal(session.run(tf.identity(table)), TABLE)
        assert session.run([bias, other, copy]) == [5, 1, 10]


def test_a_bad_assignment_changes_no_initializer(folder):
    bias, wide = tf.get_variable("bias", initializer=1.0), tf.get_variable("wide", (4, 4))
    for bad, message in [
        ({"old/table": wide}, r"shape \(4, 4\).*shape \(4, 3\)"),
        ({"old/gone": wide}, "has no 'old/gone'"),
        ({"old/table": "nothing"}, "no variable 'nothing'"),
        ({"old/": "nothing/"}, "no variable in the scope"),
    ]:
        with pytest.raises(ValueError, match=message):
            tf.train.init_from_checkpoint(folder, {"old/bias": bias, **bad})
    with tf.Session() as session:
        session.run(bias.initializer)
        assert session.run(bias) == 1


def test_warm_start(folder):
    bias, cold = tf.get_variable("bias", ()), tf.get_variable("cold", initializer=2.0)
    tf.train.warm_start(folder, "bi.*", var_name_to_prev_var_name={"bias": "old/bias"})
    with tf.Session() as session:
        session.run(tf.global_variables_initializer())
        assert session.run([bias, cold]) == [5, 2]


def test_state_functions(folder):
    prefix = str(folder / "m-1")
    assert list(tf.train.checkpoints_iterator(folder, timeout=0)) == [prefix]
    assert len(tf.train.get_checkpoint_mtimes([prefix, folder / "none"])) == 1
    tf.train.update_checkpoint_state(folder, "m-1", ["m-0"], latest_filename="other")
    state = tf.train.get_checkpoint_state(folder, "other")
    assert state.all_model_checkpoint_paths == [str(folder / "m-0"), prefix]
    assert tf.train.checkpoint_exists(prefix)
    tf.train.remove_checkpoint(prefix)
    assert not tf.train.checkpoint_exists(prefix)
    assert not list(folder.glob("m-1*"))
    assert tf.train.latest_checkpoint(folder) is None
    assert tf.train.get_checkpoint_state(folder / "none") is None
