import pytest
from numpy.testing import assert_allclose

import tfmini as tf
from tests.support.models import between_libraries, build, train
from tests.support.oracle import tensorflow
from tests.support.runtime import TASKS, open_session


@between_libraries
@pytest.mark.parametrize("sharded", [False, True])
def test_training_goes_on_with_the_same_losses(writer, reader, sharded, tmp_path):
    with writer.Graph().as_default(), writer.Session() as session:
        build(writer, parts=3)
        session.run(writer.global_variables_initializer())
        train(session)
        writer.train.Saver(sharded=sharded).save(session, str(tmp_path / "m"), 3)
        expected = train(session)
    with reader.Graph().as_default(), reader.Session() as session:
        build(reader, parts=2)
        reader.train.Saver().restore(session, reader.train.latest_checkpoint(str(tmp_path)))
        assert_allclose(train(session), expected, rtol=1e-5)
        assert session.run(reader.train.get_global_step()) == 6


@pytest.mark.parametrize("use_resource", [False, True])
def test_tensorflows_own_saver_graph_gets_the_guarantees(tmp_path, use_resource):
    oracle = tensorflow()
    with oracle.Graph().as_default():
        for index, task in enumerate(TASKS):
            with oracle.device(task):
                oracle.Variable([1.0, 2.0], name=f"v{index}", use_resource=use_resource)
        meta = oracle.train.Saver(sharded=True).export_meta_graph()
    saver = tf.train.import_meta_graph(meta)
    names = saver.as_saver_def()
    options, metadata = tf.RunOptions(output_partition_graphs=True), tf.RunMetadata()
    with open_session(on_cluster=True) as session:
        session.run(tf.global_variables_initializer())
        feed = {names.filename_tensor_name: str(tmp_path / "m")}
        session.run(names.save_tensor_name, feed, options, metadata)
    ops = [node.op for part in metadata.partition_graphs for node in part.node]
    assert (ops.count("_Save"), ops.count("_Read")) == (3, 0)
    (tmp_path / "m.data-00002-of-00003").write_bytes(bytes(8))
    with open_session(on_cluster=True) as session:
        with pytest.raises(tf.errors.DataLossError, match="data-00002"):
            saver.restore(session, tmp_path / "m")
        assert len(session.run(tf.report_uninitialized_variables())) == 3
