import numpy as np
import pytest

import tfmini
from tests.support.differential import check_op


def test_tables_from_tensors_and_files(tmp_path):
    path = tmp_path / "weights.csv"
    path.write_text("a,0.5\nb,1.5\r\nc,2\n")

    def build(tf, words):
        ids = tf.lookup.KeyValueTensorInitializer(["a", "b"], np.array([1, 0]))
        weights = tf.lookup.TextFileInitializer(str(path), tf.string, 0, tf.float32, 1, 2, ",")
        tables = [tf.lookup.StaticVocabularyTable(ids, 5), tf.lookup.StaticHashTable(weights, -1.0)]
        with tf.control_dependencies([tf.tables_initializer()]):
            return [each for table in tables for each in (table.lookup(words), table.size())]

    check_op(build, np.array([[b"b", b"c"], [b"", b"a"]], object), order=0, runs=2)


def test_mistakes_are_named():
    tf = tfmini
    table = tf.contrib.lookup.index_table_from_tensor(["a", "b", "a"])
    with pytest.raises(TypeError, match="keys must be string"):
        table.lookup(tf.constant(1))
    with pytest.raises(tf.errors.FailedPreconditionError, match="tables_initializer"):
        tf.Session().run(table.lookup("a"))
    with pytest.raises(tf.errors.FailedPreconditionError, match="both 0 and 2"):
        tf.Session().run(table.init)
