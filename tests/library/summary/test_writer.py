import signal
import subprocess
import sys

import numpy as np
import pytest

import tfmini as tf
from tests.support.oracle import tensorflow


def events_in(folder):
    return [e for path in sorted(folder.glob("events.*")) for e in tf.train.summary_iterator(path)]


def by_hand(value, framework=tf):
    return framework.Summary(value=[framework.Summary.Value(tag="by hand", simple_value=value)])


def test_every_kind_of_event_reads_back(tmp_path):
    with tf.device("/job:ps/task:0"):
        tf.placeholder(tf.float32, [None, 3], "x")
    with tf.summary.FileWriter(tmp_path, tf.get_default_graph(), filename_suffix=".a") as writer:
        writer.add_summary(by_hand(1), np.int64(5))
        writer.add_summary(by_hand(2).SerializeToString(), 6.0)
        writer.add_summary(by_hand(3, tensorflow()))
        writer.add_session_log(tf.SessionLog(status=tf.SessionLog.STOP), 7)
        writer.add_run_metadata(tf.RunMetadata(compiled_nodes=["x"]), "run")
    version, graph, *summaries, log, run = events_in(tmp_path)
    assert version.file_version == "brain.Event:2"
    (node,) = tf.GraphDef.FromString(graph.graph_def).node
    assert node.device == "/job:ps/task:0"
    assert [dim.size for dim in node.attr["_output_shapes"].list.shape[0].dim] == [-1, 3]
    assert [(e.step, e.summary.value[0].simple_value) for e in summaries] == [
        (5, 1),
        (6, 2),
        (0, 3),
    ]
    assert (log.step, log.session_log.status) == (7, tf.SessionLog.STOP)
    assert tf.RunMetadata.FromString(run.tagged_run_metadata.run_metadata).compiled_nodes == ["x"]
    assert next(tmp_path.iterdir()).name.endswith(".a")


def test_misuse_is_named_and_writes_nothing(tmp_path):
    writer = tf.summary.FileWriter(tmp_path)
    writer.add_run_metadata(tf.RunMetadata(), "step")
    with pytest.raises(ValueError, match="'step' has been used"):
        writer.add_run_metadata(tf.RunMetadata(), "step")
    with pytest.raises(TypeError, match=r"session\.run"):
        writer.add_summary(tf.summary.scalar("s", 1.0))
    with pytest.raises(ValueError, match="not a serialized Summary"):
        writer.add_summary(b"\xff")
    with pytest.raises(TypeError, match="global_step must be a number"):
        writer.add_summary(by_hand(1), tf.constant(1))
    with pytest.raises(TypeError, match="expected a GraphDef"):
        writer.add_graph(tf.Session())
    with pytest.raises(ValueError, match="session="):
        tf.summary.FileWriter(tmp_path, session=tf.Session())
    assert len(events_in(tmp_path)) == 2


def test_a_closed_writer_warns_until_it_is_reopened(tmp_path):
    writer = tf.summary.FileWriter(tmp_path)
    writer.close()
    with pytest.warns(UserWarning, match="reopen"):
        writer.add_summary(by_hand(1), 1)
    writer.reopen()
    writer.add_summary(by_hand(2), 2)
    assert [event.step for event in events_in(tmp_path) if event.HasField("summary")] == [2]


def test_the_cache_has_one_writer_for_a_folder(tmp_path):
    cache = tf.summary.FileWriterCache
    first = cache.get(tmp_path)
    assert cache.get(f"{tmp_path}/") is first
    cache.clear()
    assert cache.get(tmp_path) is not first
    cache.clear()


def test_a_killed_writer_loses_nothing(tmp_path):
    program = """
import os, signal, sys, tfmini as tf
writer = tf.summary.FileWriter(sys.argv[1])
for step in range(1, 51):
    writer.add_summary(tf.Summary(value=[{"tag": "loss", "simple_value": step}]), step)
os.kill(os.getpid(), signal.SIGKILL)
"""
    assert subprocess.run([sys.executable, "-c", program, tmp_path]).returncode == -signal.SIGKILL
    assert [event.step for event in events_in(tmp_path)] == list(range(51))
    (path,) = tmp_path.iterdir()
    path.write_bytes(path.read_bytes()[:-9])  # as a power cut might leave it
    assert [event.step for event in events_in(tmp_path)] == list(range(50))
