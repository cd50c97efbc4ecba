"""The wrapper sessions and the hooks, with piped commands, and the dumps that they write."""

import io
import threading

import pytest

import tfmini as tf
from tfmini_tools.debugger import debuggers, dumps


@pytest.fixture
def typed(monkeypatch, capsys):
    """`typed(lines...)` gives a function for what has been printed since."""

    def type_in(*lines):
        monkeypatch.setattr("sys.stdin", io.StringIO("".join(f"{line}\n" for line in lines)))
        return lambda: capsys.readouterr().out

    return type_in


def countdown():
    """Each run gives the log of a lower number, and the fourth gives an infinity."""
    left = tf.Variable(4.0, name="left")
    return tf.log(tf.assign_sub(left, 1.0), "log")


def test_a_wrapper_that_would_see_no_step_is_refused(tmp_path):
    inner = tf.debug.LocalCLIDebugWrapperSession(tf.Session())
    with pytest.raises(TypeError, match="under a debugger already"):
        tf.debug.DumpingDebugWrapperSession(inner, tmp_path)


def test_the_wrapper_stops_where_it_is_told_and_the_end_of_input_lets_go(typed):
    log = countdown()
    printed = typed("lt", "run -t 2", "pt log[", "pt log[9]", "run -f negative", "run -f broken")
    with tf.debug.LocalCLIDebugWrapperSession(tf.Session()) as session:
        session.add_tensor_filter("negative", lambda datum, x: datum.node == "log" and x < 0)
        session.add_tensor_filter("broken", lambda datum, x: 1 / 0)
        tf.global_variables_initializer().run()
        results = [log.eval(), session.make_callable(log)(), *(session.run(log) for _ in range(4))]
    text = printed()
    assert "no run has been watched yet" in text and "error: too many indices" in text
    stops = [line.split()[1] for line in text.splitlines() if line.startswith("Run ")]
    assert stops == ["1", "2", "5", "6"]
    assert "1 tensor passed negative, first log:0." in text and "ZeroDivisionError" in text
    assert results[2] == 0
    with pytest.raises(RuntimeError, match="closed"):
        session.run(log)


def test_the_wrapped_session_and_other_threads_run_as_ever(typed):
    printed, one = typed("exit"), tf.constant(1)
    with tf.Session() as plain:
        session = tf.debug.LocalCLIDebugWrapperSession(plain)
        thread = threading.Thread(target=session.run, args=[one])
        thread.start()
        thread.join()
        assert plain.run(one) == 1 and not printed()
        with pytest.raises(SystemExit):
            session.run(one)


def test_the_hook_sees_only_training_steps_and_stops_at_one_that_fails(typed, tmp_path):
    step = tf.assign_add(tf.train.get_or_create_global_step(), 1)
    checked = tf.check_numerics(countdown(), "too low")
    printed = typed("run -f never", "nan", "continue")
    hook = tf.debug.LocalCLIDebugHook()
    hook.add_tensor_filter("never", lambda *_: False)
    with (
        pytest.raises(tf.errors.InvalidArgumentError, match="too low"),
        tf.train.MonitoredTrainingSession(checkpoint_dir=str(tmp_path), hooks=[hook]) as session,
    ):
        for _ in range(9):
            session.run([checked, step])
    text = printed()
    assert "Run 4 " in text and "It failed: CheckNumerics" in text and "Log 'log' made" in text


def test_a_monitored_session_can_be_wrapped(tmp_path):
    log = countdown()
    with tf.debug.DumpingDebugWrapperSession(tf.train.MonitoredSession(), tmp_path) as session:
        session.run(log)
        assert not session.should_stop()
    assert tf.debug.DebugDumpDir(tmp_path).get_tensors("AssignSub") == [3]


def test_the_dumping_hook_writes_only_what_passes(tmp_path):
    log = countdown()
    hook = tf.debug.DumpingDebugHook(tmp_path, tensor_filter=tf.debug.has_inf_or_nan, max_dumps=2)
    with tf.train.MonitoredSession(hooks=[hook]) as session:
        for _ in range(8):
            session.run(log)
    assert [dumps.read_dump(path).number for path in dumps.find_dumps(tmp_path)] == [4, 5]
    dump = tf.debug.DebugDumpDir(tmp_path)
    assert [each.name for each in dump.find(tf.debug.has_inf_or_nan)] == ["log:0"]
    assert dump.size == len(dump.dumped_tensor_data) and "left" in dump.nodes()


@pytest.fixture
def folder(tmp_path):
    log = countdown()
    with tf.debug.DumpingDebugWrapperSession(tf.Session(), tmp_path / "dumps") as session:
        session.run(tf.global_variables_initializer())
        for _ in range(5):
            session.run(log)
    return tmp_path / "dumps"


def test_a_folder_of_dumps_is_stepped_through_like_a_program(folder, typed, tmp_path):
    printed = typed("run -f has_inf_or_nan", f"save {tmp_path}/kept", "run -t 9")
    debuggers.browse(folder)
    text = printed()
    assert "Run 5 " in text and "return tf.log(" in text and "no later dump" in text
    assert dumps.read_dump(tmp_path / "kept").number == 5


def test_what_is_not_a_whole_dump_is_refused(folder, tmp_path):
    path = dumps.find_dumps(folder)[-1]
    records = list(tf.python_io.tf_record_iterator(path))
    for kept in (records[:-2], [b"[]"], [], [records[0], b"{}", b"x"]):
        with tf.python_io.TFRecordWriter(path) as writer:
            for record in kept:
                writer.write(record)
        with pytest.raises(tf.errors.DataLossError, match="not a whole dump"):
            tf.debug.DebugDumpDir(path)
    with pytest.raises(tf.errors.NotFoundError, match=r"no \.tfdump file"):
        tf.debug.DebugDumpDir(tmp_path)


def test_what_is_not_supported_is_refused_by_name(tmp_path):
    with pytest.raises(ValueError, match="ui_type"):
        tf.debug.LocalCLIDebugHook(ui_type="curses")
    with pytest.raises(ValueError, match="watch_fn"):
        tf.debug.DumpingDebugHook(tmp_path, watch_fn=print)
    with pytest.raises(TypeError, match="must be a session"):
        tf.debug.LocalCLIDebugWrapperSession(tf.Graph())
