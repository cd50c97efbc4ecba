import textwrap
from pathlib import Path

from click.testing import CliRunner

import tfmini as tf
from tfmini_tools.cli import main


def check(*paths):
    result = CliRunner().invoke(main, ["check", *map(str, paths)])
    return result.exit_code, result.stdout.splitlines()


def test_lists_each_problem_with_its_place_and_runs_nothing(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    source = """\
        import tensorflow.compat.v1 as tf
        from tensorflow.contrib import rnn, crf
        slim = tf.contrib.slim
        open("ran", "w")
        def model(x):
            x = slim.conv2dd(rnn.GRUCell(3)(x), tf.flags.FLAGS.size)
            return tf.estimator.Estimator(tf.matmul(x, x, transposed=True), tf.data.Dataset.nope)
        try:
            cell = tf.nn.absent
        except AttributeError:
            tf.own = cell = tf.own
    """
    Path("model.py").write_text(textwrap.dedent(source))
    Path("old.py").write_text("x = 1\nprint x\n")
    Path("labels.pbtxt").write_text("item { id: 1 }")
    graph = tf.GraphDef(node=[tf.NodeDef(name="a", op="NoOp"), tf.NodeDef(name="b", op="Warp")])
    tf.train.write_graph(graph, "sub", "graph.pb", as_text=False)
    status, lines = check(".")
    assert [line.partition(";")[0] for line in lines] == [
        "./model.py:2:1: tfmini has no tf.contrib.crf",
        "./model.py:6:9: tfmini has no tf.contrib.slim.conv2dd",
        "./model.py:7:12: tfmini has no tf.estimator",
        "./model.py:7:51: tfmini's tf.matmul has no argument 'transposed'",
        "./model.py:7:69: tfmini has no Dataset.nope",
        "./old.py:2: this is Python 2 syntax (the print statement), and tfmini runs on Python 3",
        "./sub/graph.pb: node 'b': tfmini has no op Warp",
        "7 problems in 3 files",
    ]
    assert status == 1
    assert not Path("ran").exists()
    assert check("labels.pbtxt") == (1, [])


def test_programs_that_run_have_no_problems():
    status, (line,) = check(Path(__file__).parents[2] / "legacy" / "programs")
    assert (status, line.startswith("no problems in")) == (0, True)
