"""FULL_TRACE, from the client's side."""

import itertools
import time

import numpy as np
import pytest

import tfmini as tf
from tests.support import runtime
from tests.support.differential import rand
from tfmini_core.services import tracing
from tfmini_worker.profiling import recorder
from tfmini_worker.service.mailbox import StepMailbox

TRACE = tf.RunOptions(trace_level=tf.RunOptions.FULL_TRACE)


def traced(session, fetches, feeds=None):
    """The result and the spans, which must lie within the call."""
    metadata, start = tf.RunMetadata(), time.time_ns()
    result = session.run(fetches, feeds, TRACE, metadata)
    end, spans = time.time_ns(), tracing.decode_spans(metadata.step_stats)
    assert all(start <= span.start <= span.end <= end for span in spans)
    return result, spans


@pytest.mark.parametrize("jit", [False, True])
def test_each_node_is_timed_as_it_really_runs(jit):
    x = tf.placeholder(tf.float32, [64, 64])
    product = tf.matmul(x, x, name="product")
    y = tf.reduce_sum(tf.exp(tf.tanh(tf.reverse(product, [0]), "tanh"), "exp"), name="sum")
    feeds = {x: rand(64, 64)}
    with runtime.open_session(jit=jit) as session:
        plain, (result, spans) = session.run(y, feeds), traced(session, y, feeds)
    assert result == plain
    by_name = {span.name: span for span in spans}
    assert all(by_name[name].duration > 0 for name in ("product", "tanh", "exp", "sum"))
    assert by_name["product"].end <= by_name["tanh"].start <= by_name["sum"].start
    assert {bool(by_name[name].region) for name in ("product", "sum")} == {jit}
    assert sum(span.allocated for span in spans if span.name == "product") >= 64 * 64 * 4
    assert by_name["exp"].inputs == ("tanh",)
    assert by_name["exp"].origin.startswith("test_recorder.py:")


def test_nothing_is_recorded_unless_asked(monkeypatch):
    monkeypatch.setattr(recorder, "Recorder", None)
    metadata = tf.RunMetadata()
    with tf.Session() as session:
        session.run(tf.random_normal([2]), run_metadata=metadata)
    assert not metadata.HasField("step_stats")


@pytest.mark.parametrize("jit", [False, True])
def test_a_branch_not_taken_has_no_time(jit):
    x = tf.placeholder(tf.float32, [])
    y = tf.cond(x > 0, lambda: tf.exp(x), lambda: tf.tanh(x))
    with runtime.open_session(jit=jit) as session:
        ran = {span.op for span in traced(session, y, {x: 1})[1] if span.duration}
    assert "Exp" in ran
    assert "Tanh" not in ran


def test_a_long_loop_is_itemised_only_so_far(monkeypatch):
    limit = tf.placeholder(tf.int32, [])
    after = tf.negative(tf.while_loop(lambda i: i < limit, lambda i: i + 1, [0]), "after")
    monkeypatch.setattr(recorder, "MAX_SPANS", 100)
    with runtime.open_session() as session:
        short, long = ([s.op for s in traced(session, after, {limit: n})[1]] for n in (5, 500))
    assert (short.count("Less"), short.count("_While")) == (6, 1)
    assert len(long) < 120
    assert (long.count("_While"), long[-1]) == (1, "Neg")


def test_the_rest_of_a_long_loop_keeps_its_totals(monkeypatch):
    def body(i, x):
        paused = tf.py_func(lambda x: time.sleep(0.002) or x, [x], tf.float32)
        return i + 1, tf.tanh(tf.reshape(paused, [3]))

    x = tf.placeholder(tf.float32, [3])
    y = tf.while_loop(lambda i, _: i < 100, body, [0, x])
    monkeypatch.setattr(recorder, "MAX_SPANS", 30)
    with runtime.open_session(jit=True) as session:
        _, spans = traced(session, y, {x: rand(3)})
    assert len(spans) < 60
    assert sum(span.duration for span in spans if span.op == "PyFunc") >= 100 * 2e6
    first, *_, total = (span for span in spans if span.op == "Tanh")
    assert first.region and total.region and total.duration


def test_the_kernels_of_a_native_loop_add_up_to_its_time():
    x = tf.placeholder(tf.float32, [64, None, 128])
    outputs, _ = tf.nn.dynamic_rnn(tf.nn.rnn_cell.LSTMCell(256), x, dtype=tf.float32)
    y, feeds = tf.reduce_sum(outputs), {x: rand(64, 200, 128)}
    with runtime.open_session(jit=True) as session:
        session.run(tf.global_variables_initializer())
        session.run(y, feeds)
        _, (start, *spans) = traced(session, y, feeds)
    timed = [span for span in spans if span.duration]
    assert all(span.region for span in timed)
    assert all(a.end <= b.start for a, b in itertools.pairwise(timed))
    assert max(timed, key=lambda span: span.duration).name.startswith("rnn/while/")
    # One iteration alone, in place of all 200, would be a sliver of this.
    assert sum(span.duration for span in timed) > (timed[-1].end - start.start) / 4


def test_products_that_are_cut_up_or_joined_keep_their_time():
    x, w = (tf.placeholder(tf.float32, [200, 200]) for _ in range(2))
    half, _ = tf.split(tf.matmul(x, w, transpose_b=True), 2, 1)
    total = tf.add_n([tf.matmul(x, w), tf.matmul(w, x)])
    with runtime.open_session(jit=True) as session:
        for y in (half, total):
            _, spans = traced(session, y, {x: rand(200, 200), w: rand(200, 200)})
            assert any(span.duration for span in spans if span.op == "MatMul")


def test_a_slow_send_of_several_tensors_moves_no_clock(monkeypatch):
    def send_and_linger(*args):
        send(*args)
        time.sleep(0.05)

    send = StepMailbox.send
    monkeypatch.setattr(StepMailbox, "send", send_and_linger)
    x = tf.placeholder(tf.float32, [3])
    with tf.device("/job:ps"):
        pair = tf.exp(x), tf.tanh(x)
    with runtime.open_session(on_cluster=True) as session:
        _, spans = traced(session, tf.add(*pair), {x: np.ones(3)})
    assert len({span.start for span in spans if span.op == "_Send"}) == 1


def test_tasks_whose_clocks_are_hours_apart_share_one(start_cluster, tmp_path):
    skew = "import time\nreal = time.time_ns\ntime.time_ns = lambda: real() + {} * 3600 * 10**9"
    cluster = start_cluster(worker=2, ps=1, started=False)
    for hours, task in zip((5, -3, 1), cluster.tasks):
        (tmp_path / str(hours)).mkdir()
        (tmp_path / str(hours) / "sitecustomize.py").write_text(skew.format(hours))
        cluster.start_task(*task, {"PYTHONPATH": str(tmp_path / str(hours))})
    for task in cluster.tasks:
        cluster.wait_until_serving(*task)
    value = x = tf.placeholder(tf.float32, [3])
    for device in ("/job:ps", "/job:worker/task:1", "/job:worker/task:0", "/job:ps"):
        with tf.device(device):
            value = tf.tanh(value)
    with tf.Session(cluster.target()) as session:
        metadata, start = tf.RunMetadata(), time.time_ns()
        session.run(value, {x: np.ones(3)}, TRACE, metadata)
        end = time.time_ns()
    spans = tracing.decode_spans(metadata.step_stats)
    chain = sorted((span for span in spans if span.op == "Tanh"), key=lambda span: span.start)
    assert [span.name for span in chain] == ["Tanh", "Tanh_1", "Tanh_2", "Tanh_3"]
    assert len({span.device for span in chain}) == 3
    # A correction can be out by no more than the time that its request was under way.
    assert all(2 * start - end < span.start < 2 * end - start for span in spans)
