import numpy as np
import pytest

import tfmini
from tests.support.oracle import tensorflow


def everything(tf, build):
    with tf.Graph().as_default():
        tensors, seen = build(tf), []
        with tf.Session() as session:
            session.run(tf.local_variables_initializer())
            coordinator = tf.train.Coordinator()
            threads = tf.train.start_queue_runners(session, coordinator)
            with coordinator.stop_on_exception():
                while True:
                    seen.append(
                        tf.nest.map_structure(lambda x: np.array(x).tolist(), session.run(tensors))
                    )
            coordinator.join(threads)
    return seen


def check(build):
    assert everything(tfmini, build) == everything(tensorflow(), build) != []


def names(tf, *paths):
    return tf.train.string_input_producer(list(map(str, paths)), num_epochs=2, shuffle=False)


def test_readers(tmp_path):
    text, records = tmp_path / "text", tmp_path / "records"
    text.write_bytes(b"a,b\n1,2\n3,4\n")
    with tfmini.python_io.TFRecordWriter(records) as writer:
        writer.write(b"first"), writer.write(b"second")
    check(lambda tf: tf.TextLineReader(skip_header_lines=1).read(names(tf, text)))
    check(lambda tf: tf.TFRecordReader().read(names(tf, records)))
    check(lambda tf: tf.WholeFileReader().read(names(tf, text, records)))
    check(lambda tf: tf.FixedLengthRecordReader(4, header_bytes=4).read_up_to(names(tf, text), 5))


def test_batches():
    def rows(tf):
        return tf.train.slice_input_producer([np.arange(7), np.eye(7)], num_epochs=2, shuffle=False)

    check(lambda tf: tf.train.batch(rows(tf), 4, allow_smaller_final_batch=True))
    check(lambda tf: tf.train.batch({"r": tf.range(rows(tf)[0])}, 3, dynamic_pad=True))
    shuffled = everything(
        tfmini, lambda tf: tf.train.shuffle_batch(rows(tf)[:1], 2, 8, 4, num_threads=2, seed=1)
    )
    flat = np.ravel(shuffled).tolist()
    assert sorted(flat) == sorted([*range(7)] * 2)
    assert flat != [*range(7)] * 2


def test_producers_and_joins(tmp_path):
    def numbers(tf):
        return tf.train.range_input_producer(5, num_epochs=2, seed=1).dequeue()

    check(lambda tf: tf.train.batch_join([[numbers(tf)]], 4, allow_smaller_final_batch=True))
    check(lambda tf: tf.train.input_producer(np.eye(3), num_epochs=1, shuffle=False).dequeue())
    check(lambda tf: tf.train.limit_epochs(tf.constant(7), 3))
    (tmp_path / "a.csv").touch(), (tmp_path / "b.txt").touch()
    check(lambda tf: tf.train.limit_epochs(tf.train.match_filenames_once(f"{tmp_path}/*.csv"), 1))
    joined = everything(
        tfmini, lambda tf: tf.train.shuffle_batch_join([[numbers(tf)], [numbers(tf)]], 2, 8, 4)
    )
    assert sorted(np.ravel(joined)) == sorted([*range(5)] * 4)


def test_an_error_in_a_runner_ends_the_input_and_is_raised_by_join(tmp_path):
    with pytest.raises(tfmini.errors.NotFoundError, match="missing"):
        everything(
            tfmini,
            lambda tf: tf.train.batch(
                [tf.TextLineReader().read(names(tf, tmp_path / "missing"))[1]], 2
            ),
        )


def test_forgetting_to_start_the_runners_is_explained_by_the_timeout():
    tf = tfmini
    batch = tf.train.batch([tf.constant(1)], 2, name="digits")
    with pytest.raises(tf.errors.DeadlineExceededError, match=r"'digits'.*start_queue_runners"):
        tf.Session().run(batch, options=tf.RunOptions(timeout_in_ms=300))
