import numpy as np
import pytest
from numpy.testing import assert_allclose

import tfmini as tf
from tests.support.models import FEED, between_libraries, build, each_library, train
from tests.support.oracle import tensorflow


def saved(library, folder, as_text=False, **options):
    """The prefix of a trained model, the next losses, and then those of a fresh optimizer."""
    with library.Graph().as_default(), library.Session() as session:
        build(library, **options)
        session.run(library.global_variables_initializer())
        train(session)
        saver = library.train.Saver(sharded=True)
        prefix = saver.save(session, str(folder / "m"))
        if as_text:
            saver.export_meta_graph(f"{prefix}.meta", as_text=True, strip_default_attrs=True)
        return prefix, train(session), fine_tune(library, session)


def fine_tune(library, session):
    loss = session.graph.get_tensor_by_name("loss:0")
    step = library.train.GradientDescentOptimizer(0.1).minimize(loss)
    session.run(step, FEED)
    return session.run(loss, FEED)


@between_libraries
@pytest.mark.parametrize("as_text", [False, True])
def test_training_goes_on_from_a_meta_graph(writer, reader, as_text, tmp_path):
    prefix, losses, tuned = saved(writer, tmp_path, as_text)
    with reader.Graph().as_default(), reader.Session() as session:
        saver = reader.train.import_meta_graph(f"{prefix}.meta")
        saver.restore(session, prefix)
        assert_allclose(train(session), losses, rtol=1e-5)
        assert reader.trainable_variables()[-1] in reader.global_variables()
        assert reader.get_collection("outputs")[0].shape.as_list() == [None, 3]
        assert session.run(reader.train.get_global_step()) == 6
        if reader is tf:  # TensorFlow needs its own records of a loop to differentiate it
            assert_allclose(fine_tune(tf, session), tuned, rtol=1e-5)
        for each in (saver, reader.train.Saver()):
            again = each.save(session, str(tmp_path / "again"))
            assert tf.train.list_variables(again) == tf.train.list_variables(prefix)


def test_resource_variables_of_tensorflow_train_further(tmp_path):
    prefix, losses, tuned = saved(tensorflow(), tmp_path, use_resource=True)
    with tf.Session() as session:
        tf.train.import_meta_graph(f"{prefix}.meta").restore(session, prefix)
        assert_allclose(train(session), losses, rtol=1e-5)
        assert_allclose(fine_tune(tf, session), tuned, rtol=1e-5)
        again = tf.train.Saver().save(session, tmp_path / "again")
    assert tf.train.list_variables(again) == tf.train.list_variables(prefix)
    oracle = tensorflow()
    with oracle.Graph().as_default(), oracle.Session() as session:
        oracle.train.import_meta_graph(f"{again}.meta").restore(session, again)
        assert_allclose(session.run("loss:0", FEED), tuned, rtol=1e-5)


def test_two_imports_keep_apart(tmp_path):
    prefix, losses, _ = saved(tf, tmp_path)
    with tf.Session() as session:
        for _ in range(2):
            tf.train.import_meta_graph(f"{prefix}.meta", import_scope="net").restore(
                session, prefix
            )
        for scope in ("net", "net_1"):
            feed = {f"{scope}/{name}": value for name, value in FEED.items()}
            session.run(f"{scope}/Adam", feed)
            assert_allclose(session.run(f"{scope}/loss:0", feed), losses[0], rtol=1e-5)
    assert [v.op.name for v in tf.trainable_variables(".*/w:")] == ["net/w", "net_1/w"]


def test_collections_runners_and_devices(tmp_path, caplog):
    with tf.Graph().as_default():
        with tf.device("/job:ps"):
            tf.Variable(1.0, name="v")
        tf.identity(tf.train.string_input_producer(["a"]).dequeue(), "next")
        for key, item in {"int": 1, "float": 0.5, "text": "t", "odd": {}}.items():
            tf.add_to_collection(key, item)
        tf.add_to_collection(tf.GraphKeys.SAVERS, tf.train.Saver())
        meta = tf.train.export_meta_graph()
    assert "'odd' is not saved" in caplog.text
    saver = tf.train.import_meta_graph(meta, clear_devices=True, import_scope="s")
    assert [tf.get_collection(key) for key in ("int", "float", "text")] == [[1], [0.5], [b"t"]]
    with tf.Session() as session:
        session.run(tf.global_variables_initializer())
        for each in (saver, *tf.get_collection(tf.GraphKeys.SAVERS)):
            assert tf.train.list_variables(each.save(session, tmp_path / "m")) == [("v", [])]
        coordinator = tf.train.Coordinator()
        threads = tf.train.start_queue_runners(session, coordinator)
        assert session.run("s/next:0") == b"a"
        coordinator.request_stop()
        coordinator.join(threads)


@each_library("reader")
def test_one_scope_is_exported_with_its_inputs_unbound(reader, tmp_path):
    x = tf.placeholder(tf.float32, (), "x")
    tf.Variable(0.0, name="outside")
    with tf.name_scope("part"):
        tf.multiply(x, tf.Variable(3.0, name="v"), "y")
    path = str(tmp_path / "part.meta")
    tf.train.export_meta_graph(path, export_scope="part")
    with reader.Graph().as_default(), reader.Session() as session:
        with pytest.raises(ValueError, match="input_map"):
            reader.train.import_meta_graph(path)
        reader.train.import_meta_graph(path, input_map={"$unbound_inputs_x": reader.constant(2.0)})
        session.run(reader.global_variables_initializer())
        assert session.run("y:0") == 6
        assert [v.name for v in reader.global_variables()] == ["v:0"]


def test_other_savers_can_be_left_out():
    tf.Variable(0)
    tf.train.Saver()
    meta = tf.train.Saver().export_meta_graph(clear_extraneous_savers=True)
    assert [node.name for node in meta.graph_def.node if node.op == "SaveV2"] == ["save_1/SaveV2"]


def test_importing_over_the_same_graph_restores_the_first_copy(tmp_path):
    v = tf.Variable(np.float32(4), name="v")
    with tf.Session() as session:
        session.run(v.initializer)
        prefix = tf.train.Saver().save(session, tmp_path / "m")
    with tf.Session() as session:
        tf.train.import_meta_graph(f"{prefix}.meta").restore(session, prefix)
        assert session.run("v:0") == 4
