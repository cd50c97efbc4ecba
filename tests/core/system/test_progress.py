import io

import pytest

import tfmini as tf
from tfmini_core.system import progress
from tfmini_tools.cli import main


@pytest.mark.parametrize("is_terminal", [True, False])
@pytest.mark.parametrize(
    ("command", "shown"),
    [("check .", "Checking"), ("inspect data", "records"), ("inspect model", "tensors")],
)
def test_long_work_shows_a_bar_on_a_terminal(tmp_path, monkeypatch, is_terminal, command, shown):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "train.py").write_text("import tensorflow")
    with tf.io.TFRecordWriter("data") as writer:
        writer.write(b"one")
    with tf.Session() as session:
        session.run(tf.Variable(1.0).initializer)
        tf.train.Saver().save(session, "model")

    class Screen(io.StringIO):
        def isatty(self):
            return is_terminal

    monkeypatch.setattr(progress, "QUIET_SECONDS", 0)
    monkeypatch.setattr("sys.stderr", screen := Screen())
    with pytest.raises(SystemExit, match=r"0|False"):
        main(command.split())
    assert (shown in screen.getvalue()) == is_terminal
