import sys

import numpy as np

import tfmini as tf
from tests.support.oracle import tensorflow
from tests.support.runtime import open_session


def test_print_passes_its_input_and_stops_after_first_n(capsys):
    x = tf.constant([1.5, 2, 3, 4])
    y = tf.Print(x, [x, "end"], "seen ", first_n=2)
    with open_session() as session:
        for _ in range(3):
            assert session.run(y).tolist() == [1.5, 2, 3, 4]
        assert session.run(tf.gradients(y, x)[0]).tolist() == [1] * 4
    assert capsys.readouterr().err == "seen [1.5 2 3...][end]\n" * 2


def test_print_writes_what_tensorflow_does(tmp_path):
    def written(tf, path):
        values = (np.arange(72).reshape(2, 4, 9), [0.1, 1 / 3, 1e10], [True], ["a"], "b")
        with tf.Graph().as_default(), tf.Session() as session:
            tensors = [tf.constant(value) for value in values]
            inputs = ("100%s", *tensors, {"k": [tensors[2], 7]})
            session.run(tf.print(*inputs, sep="|", end="!", output_stream=f"file://{path}"))
        return path.read_text()

    assert written(tf, tmp_path / "ours") == written(tensorflow(), tmp_path / "theirs")


def test_print_runs_in_each_iteration(capsys):
    def step(i):
        with tf.control_dependencies([tf.print("i =", i, output_stream=sys.stdout)]):
            return i + 1

    with open_session() as session:
        session.run(tf.while_loop(lambda i: i < 2, step, [0]))
    assert capsys.readouterr().out == "i = 0\ni = 1\n"
