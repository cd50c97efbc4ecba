"""What a release stored opens, whole, in every later one."""

from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

import tfmini as tf
from tfmini_core.cluster import cluster_config

pytestmark = pytest.mark.parametrize(
    "folder", sorted(Path(__file__).parent.glob("fixtures/stored-*")), ids=lambda path: path.name
)


def test_training_goes_on_from_a_checkpoint_and_its_meta_graph(folder):
    prefix = tf.train.latest_checkpoint(str(folder))
    saver = tf.train.import_meta_graph(f"{prefix}.meta")
    with tf.Session() as session:
        saver.restore(session, prefix)
        assert session.run(["y:0", "global_step:0"], {"x:0": 2}) == [12, 1]
        session.run("train", {"x:0": 1})
        assert session.run(["y:0", "global_step:0"], {"x:0": 2}) == [6, 2]  # with its momentum


def test_a_synchronous_meta_graph_has_its_barrier(folder):
    tf.train.import_meta_graph(str(folder / "synchronous.meta"))
    config = tf.ConfigProto(operation_timeout_in_ms=60_000)
    with tf.Session(config=config) as session, ThreadPoolExecutor() as pool:
        session.run("init")
        session.run("chief_init")
        step = pool.submit(session.run, "train:0")
        session.run("sync_replicas/wait_for_gradients")
        session.run("sync_replicas/finish_round")
        assert (step.result(), session.run("value:0")) == (1, -3)
        session.run("sync_replicas/end")
        with pytest.raises(tf.errors.OutOfRangeError, match="the chief has ended training"):
            session.run("sync_replicas/count")


@pytest.mark.parametrize("name", ["frozen.pb", "frozen.pbtxt"])
def test_a_graph(folder, name):
    tf.import_graph_def(str(folder / name), name="")
    with tf.Session() as session:
        assert session.run("y:0", {"x:0": 2}) == 12


def test_a_saved_model(folder):
    with tf.Session() as session:
        meta = tf.saved_model.loader.load(session, ["serve"], str(folder / "served"))
        call = meta.signature_def["serving_default"]
        assert session.run(call.outputs["y"].name, {call.inputs["x"].name: 2}) == 12


def test_events_and_records(folder):
    *_, event = tf.train.summary_iterator(str(folder / "run.tfevents"))
    assert (event.step, event.summary.value[0].simple_value) == (1, 12)
    (record,) = tf.io.tf_record_iterator(str(folder / "examples.tfrecord"))
    assert tf.train.Example.FromString(record).features.feature["n"].int64_list.value == [7]


def test_a_debuggers_dump(folder):
    assert tf.debug.DebugDumpDir(str(folder / "dumps")).get_tensors("y", 0) == [12]


def test_a_cluster_file(folder):
    cluster = cluster_config.from_file(folder / "cluster.json").cluster
    assert cluster.as_dict() == {"ps": ["ps0:2222"], "worker": {3: "[::1]:2223"}}
