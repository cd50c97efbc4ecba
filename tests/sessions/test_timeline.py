import itertools
import json

import numpy as np
import pytest

import tfmini as tf
from tests.support import runtime
from tests.support.oracle import tensorflow


def events_of(step_stats, **options):
    trace = tf.timeline.Timeline(step_stats).generate_chrome_trace_format(**options)
    return json.loads(trace)["traceEvents"]


@pytest.fixture
def step_stats():
    x = tf.placeholder(tf.float32, [100])
    with tf.device("/job:ps"):
        there = tf.exp(tf.tanh(x))
    metadata = tf.RunMetadata()
    with runtime.open_session(on_cluster=True) as session:
        options = tf.RunOptions(trace_level=tf.RunOptions.FULL_TRACE)
        session.run(tf.reduce_sum(there) + tf.reduce_max(x), {x: np.ones(100)}, options, metadata)
    return metadata.step_stats


def test_slices_never_overlap_and_arrows_join_them(step_stats):
    events = events_of(step_stats)
    slices = [event for event in events if event["ph"] == "X"]
    assert {"Tanh", "Exp", "_Send", "_Recv", "Sum"} <= {event["name"] for event in slices}
    assert len([event for event in events if event["ph"] == "M"]) == 2
    for first, second in itertools.pairwise(
        sorted(slices, key=lambda e: (e["pid"], e["tid"], e["ts"], e["dur"]))
    ):
        if (first["pid"], first["tid"]) == (second["pid"], second["tid"]):
            assert first["ts"] + first["dur"] <= second["ts"] + 1e-6

    def enclosing(point):
        lane = (e for e in slices if (e["pid"], e["tid"]) == (point["pid"], point["tid"]))
        return [e["name"] for e in lane if e["ts"] <= point["ts"] <= e["ts"] + e["dur"]]

    starts, ends = ([event for event in events if event["ph"] == phase] for phase in "sf")
    ((start, end),) = [pair for pair in zip(starts, ends) if pair[0]["pid"] != pair[1]["pid"]]
    assert "_Send" in enclosing(start)
    assert "_Recv" in enclosing(end)
    assert start["ts"] <= end["ts"]
    assert {event["ph"] for event in events_of(step_stats, show_dataflow=False)} == {"M", "X"}


def test_memory_rises_and_falls(step_stats):
    counters = [e for e in events_of(step_stats, show_memory=True) if e["ph"] == "C"]
    assert [e["args"]["cpu"] for e in counters if e["pid"] == 1] == [400, 800, 400, 0]


def test_each_frameworks_timeline_reads_the_others_stats(step_stats):
    theirs = tensorflow()
    from tensorflow.python.client import timeline

    metadata = theirs.RunMetadata()
    metadata.step_stats.ParseFromString(step_stats.SerializeToString())
    assert '"Tanh"' in timeline.Timeline(metadata.step_stats).generate_chrome_trace_format()
    with theirs.Graph().as_default(), theirs.Session() as session:
        options = theirs.RunOptions(trace_level=theirs.RunOptions.FULL_TRACE)
        session.run(theirs.exp(theirs.random_normal([2])), None, options, metadata)
    assert "Exp" in {event["name"] for event in events_of(metadata.step_stats)}


def test_bad_arguments():
    with pytest.raises(TypeError, match=r"run_metadata\.step_stats"):
        tf.timeline.Timeline(tf.RunMetadata())
    with pytest.raises(ValueError, match="op_time"):
        events_of(tf.RunMetadata().step_stats, op_time="never")
