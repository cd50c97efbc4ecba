import pytest

import tfmini as tf
from tests.support.cluster import wait_until


def counting():
    return tf.train.get_or_create_global_step().assign_add(1)


def test_the_chief_saves_from_threads_and_a_new_one_resumes(tmp_path):
    step = counting()
    tf.summary.scalar("one", 1.0)
    supervisor = tf.train.Supervisor(
        logdir=tmp_path, save_model_secs=0.05, save_summaries_secs=0.05
    )

    def tags():
        events = tf.train.summary_iterator(str(next(tmp_path.glob("events*"))))
        return {value.tag for event in events for value in event.summary.value}

    with supervisor.managed_session() as session:
        assert [session.run(step) for _ in range(3)] == [1, 2, 3]
        wait_until(lambda: (tf.train.latest_checkpoint(tmp_path) or "").endswith("-3"))
        wait_until(lambda: tags() == {"one", "global_step/sec"})
    assert supervisor.should_stop()
    assert (tmp_path / "graph.pbtxt").exists()
    with tf.Graph().as_default():
        step = counting()
        with tf.train.Supervisor(logdir=tmp_path).managed_session() as session:
            assert session.run(step) == 4


def test_the_end_of_input_is_clean_and_other_errors_are_raised():
    item = tf.train.range_input_producer(2, num_epochs=1, shuffle=False).dequeue()
    supervisor, items = tf.train.Supervisor(), []
    tf.train.basic_train_loop(supervisor, lambda session: items.append(session.run(item)))
    assert items == [0, 1]
    with pytest.raises(ZeroDivisionError), supervisor.managed_session():
        supervisor.loop(1, lambda: 1 / 0).join()


def test_only_the_chief_has_services(tmp_path):
    counting()
    supervisor = tf.train.Supervisor(is_chief=False, logdir=tmp_path)
    assert (supervisor.summary_writer, supervisor.save_path) == (None, None)
    with pytest.raises(RuntimeError, match="only the chief"):
        supervisor.start_standard_services(None)
    config = tf.ConfigProto(operation_timeout_in_ms=60_000)
    with pytest.raises(tf.errors.DeadlineExceededError, match="no value in global_step"):
        supervisor.prepare_or_wait_for_session(config=config, max_wait_secs=0)


def test_a_session_manager_says_whether_it_restored(tmp_path):
    value = tf.Variable(3)
    saver, manager = (
        tf.train.Saver(),
        tf.train.SessionManager(ready_op=tf.report_uninitialized_variables()),
    )
    session, restored = manager.recover_session("", saver, tmp_path)
    with session:
        assert not restored
        session.run(value.assign(4))
        path = saver.save(session, str(tmp_path / "model"))
    for where in ({"checkpoint_dir": tmp_path}, {"checkpoint_filename_with_path": path}):
        session, restored = manager.recover_session("", saver, **where)
        with session:
            assert (restored, session.run(value)) == (True, 4)
    with pytest.raises(RuntimeError, match="no init_op"):
        manager.prepare_session("")
