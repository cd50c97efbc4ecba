"""When code is compiled, which runs it serves, and what happens when it cannot."""

import logging
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from tfmini_worker.compiler.specialize import Obstacles

import tfmini as tf
from tests.support.compiled import compare, native_calls
from tests.support.differential import assert_same, rand
from tests.support.runtime import open_session
from tfmini_worker.compiler import pipeline
from tfmini_worker.compiler.cpu.executable import Executable
from tfmini_worker.compiler.native.linker import object_code


@pytest.fixture
def unforced(monkeypatch):
    """A session that decides for itself, and each outcome of the compiler."""
    outcomes, original = [], pipeline.compile_graph

    def record(*args):
        outcomes.append(original(*args))
        return outcomes[-1]

    monkeypatch.delenv("TFMINI_JIT", raising=False)
    monkeypatch.setattr(pipeline, "compile_graph", record)
    with tf.Session() as session:
        yield session, outcomes


def first_compiled_run(session, fetch, feeds, most=2000):
    with native_calls() as calls:
        for run in range(most):
            session.run(fetch, feeds)
            if calls:
                return run
    return None


def test_heavier_work_is_compiled_sooner_and_never_at_first(unforced):
    session, _ = unforced
    x = tf.placeholder(tf.float32)
    runs = [
        first_compiled_run(session, tf.tanh(x * 2) + x, {x: np.ones(size, np.float32)})
        for size in (3, 3, 2_000_000)
    ]
    assert runs[0] == runs[1] > 100
    assert 2 <= runs[2] < 10


def test_a_cold_run_loads_no_llvm():
    script = (
        "import sys, tfmini as tf; x = tf.placeholder(tf.float32)\n"
        "y = tf.py_func(abs, [x], x.dtype) * 2; s = tf.Session()\n"
        "for _ in range(20): s.run(y, {x: 1})\n"
        "assert 'llvmlite.binding' not in sys.modules"
    )
    environment = {name: value for name, value in os.environ.items() if name != "TFMINI_JIT"}
    subprocess.run([sys.executable, "-c", script], env=environment, check=True)


def test_shapes_that_keep_changing_are_not_chased(unforced):
    session, outcomes = unforced
    x = tf.placeholder(tf.float32, [None, 64])
    y = tf.reduce_sum(tf.tanh(tf.matmul(x, x, transpose_a=True)))
    for rows in np.random.default_rng(0).integers(1, 200, 3000):
        session.run(y, {x: np.ones((rows, 64), np.float32)})
    assert not any(isinstance(outcome, Executable) for outcome in outcomes)
    assert len(outcomes) <= 1


def test_shapes_that_each_stay_a_while_are_not_all_compiled(unforced):
    session, outcomes = unforced
    x = tf.placeholder(tf.float32, [None, 1000])
    y = tf.reduce_sum(tf.matmul(x, x, transpose_b=True))
    for rows in np.arange(200, 212).repeat(10):
        session.run(y, {x: np.ones((rows, 1000), np.float32)})
    assert len(outcomes) == 1


def test_a_recurrent_body_stays_compiled_as_the_sequence_length_changes(unforced):
    session, outcomes = unforced
    x = tf.placeholder(tf.float32, [16, None, 32])
    outputs, _ = tf.nn.dynamic_rnn(tf.nn.rnn_cell.BasicRNNCell(64), x, dtype=tf.float32)
    session.run(tf.global_variables_initializer())
    for length in range(2, 70):
        session.run(outputs, {x: rand(16, length, 32)})
    with native_calls() as calls:
        session.run(outputs, {x: rand(16, 99, 32)})
    stretches, left_over = divmod(99, 16)
    products = [call for call in calls if any("MatMul" in name for name in call.nodes)]
    assert len(products) == stretches + left_over
    assert len(outcomes) < 6


def test_a_loop_finds_the_rows_that_change_between_its_runs(unforced):
    session, _ = unforced
    x = tf.placeholder(tf.float32, [20, None, 500])
    states = tf.scan(lambda h, x: tf.tanh(h * 0.5 + x, name="state"), x)
    for rows in np.random.default_rng(0).permutation(np.arange(1, 50).repeat(4)):
        session.run(states, {x: np.ones((20, rows, 500), np.float32)})
    metadata = tf.RunMetadata()
    session.run(states, {x: np.ones((20, 55, 500), np.float32)}, run_metadata=metadata)
    assert any(name.endswith("state") for name in metadata.compiled_nodes)


def test_a_slice_that_keeps_moving_does_not_keep_the_rest_in_numpy(unforced):
    session, _ = unforced
    data, start = rand(4000, 100), tf.placeholder(tf.int32, [])
    total = tf.reduce_sum(tf.tanh(tf.slice(data, [start, 0], [3000, 100]) * 2) + 1, name="total")
    for number in [0] * 100 + list(range(1, 900)):
        session.run(total, {start: number})
    metadata = tf.RunMetadata()
    got = session.run(total, {start: 999}, run_metadata=metadata)
    assert_same(got, np.sum(np.tanh(data[999:3999] * 2) + 1))
    assert "total" in metadata.compiled_nodes


def test_the_steady_part_of_a_restless_step_is_compiled(unforced):
    session, _ = unforced
    x, w = tf.placeholder(tf.float32, [None, 300]), tf.Variable(tf.zeros([300, 900]))
    gradient = tf.matmul(x, tf.tile(x, [1, 3]), transpose_a=True)
    step = tf.train.MomentumOptimizer(1.0, 0.0).apply_gradients([(gradient, w)])
    session.run(tf.global_variables_initializer())
    counts = np.random.default_rng(0).permutation(np.arange(1, 60).repeat(25))
    metadata = tf.RunMetadata()
    for count in counts[:-1]:
        session.run(step, {x: np.ones((count, 300), np.float32)})
    session.run(step, {x: np.ones((counts[-1], 300), np.float32)}, run_metadata=metadata)
    assert "Momentum/update_Variable/ApplyMomentum" in metadata.compiled_nodes
    assert gradient.op.name not in metadata.compiled_nodes
    assert (session.run(w) == -counts.sum()).all()


def test_one_variant_serves_any_number_of_rows(unforced):
    session, outcomes = unforced
    table, expected = tf.Variable(tf.zeros([500, 300])), np.zeros((500, 300), np.float32)
    ids, rows = tf.placeholder(tf.int64, [None]), tf.placeholder(tf.float32, [None, 300])
    step = [tf.scatter_add(table, ids, rows * 2).op, tf.gather(table, ids) - rows]
    step.append(tf.py_func(lambda: np.float32(0), [], tf.float32))  # so the rest is a region
    session.run(table.initializer)
    rng = np.random.default_rng(0)
    with native_calls() as calls:
        for count in rng.integers(250, 400, 150):
            feeds = {ids: rng.permutation(500)[:count], rows: rand(count, 300)}
            assert_same(session.run(step, feeds)[1], expected[feeds[ids]] - feeds[rows])
            expected[feeds[ids]] += feeds[rows] * 2
        with pytest.raises(tf.errors.InvalidArgumentError):
            session.run(step, {ids: [1, 2, 3], rows: rand(2, 300)})
    assert_same(session.run(table), expected)
    assert len(outcomes) == 1 and len(calls) > 50


def test_a_fault_in_the_compiler_costs_only_speed(unforced, monkeypatch, caplog):
    session, _ = unforced
    monkeypatch.setattr(pipeline, "compile_graph", lambda *args: 1 / 0)
    x = tf.placeholder(tf.float32)
    with caplog.at_level(logging.WARNING, "tfmini"):
        assert first_compiled_run(session, x * x, {x: np.ones(2_000_000, np.float32)}, 20) is None
    assert caplog.text.count("could not compile") == 1


def test_what_has_no_lowering_runs_between_regions():
    def build(x):
        return tf.exp(tf.digamma(x * x + 1) + x) * 2

    assert len(compare(build, rand(5))) == 2


def test_a_shape_that_depends_on_data_cuts_the_region():
    def build(x):
        rows = tf.cast(tf.reduce_max(x), tf.int32)
        return tf.reshape(x * 2, [rows, -1]) + 1

    assert len(compare(build, np.arange(12, dtype=np.float32) / 3)) == 2


def test_a_failing_step_raises_the_references_error_and_writes_nothing():
    table, steps = tf.Variable(rand(4, 3)), tf.Variable(0)
    ids = tf.placeholder(tf.int32, [None])
    loss = tf.reduce_sum(tf.gather(table, ids, name="rows"))
    train = tf.train.AdagradOptimizer(0.1).minimize(loss, steps)
    messages = []
    for jit in (False, True):
        with open_session(jit=jit) as session:
            session.run(tf.global_variables_initializer())
            session.run(train, {ids: [0, 3]})
            before = session.run(tf.global_variables())
            with pytest.raises(tf.errors.InvalidArgumentError, match="rows") as caught:
                session.run(train, {ids: [1, 4]})
            messages.append(caught.value.message)
            for old, new in zip(before, session.run(tf.global_variables())):
                np.testing.assert_array_equal(new, old)
    assert messages[0] == messages[1]


def test_a_check_after_a_write_does_not_repeat_the_write():
    index = tf.Variable(0)
    picked = tf.gather(tf.constant([1.0, 2.0]), index.assign_add(1))
    with open_session(jit=True) as session:
        session.run(index.initializer)
        assert session.run(picked) == 2
        with pytest.raises(tf.errors.InvalidArgumentError):
            session.run(picked)
        assert session.run(index) == 2


def test_code_follows_a_variable_that_changes_its_shape():
    v = tf.Variable([1.0, 2.0], validate_shape=False)
    total = tf.reduce_sum(v * 2)
    with open_session(jit=True) as session, native_calls() as calls:
        with pytest.raises(tf.errors.FailedPreconditionError):
            session.run(total)
        session.run(v.initializer)
        assert session.run(total) == 6
        session.run(tf.assign(v, [5.0], validate_shape=False).op)
        calls.clear()
        assert [session.run(total), session.run(total)] == [10, 10]
        assert calls


def test_results_belong_to_the_caller():
    v, x = tf.Variable(np.zeros(3, np.float32)), tf.placeholder(tf.float32, [3])
    doubled = x * 2
    fetches = [v, v.assign_add(x), doubled, tf.reshape(doubled, [3, 1]), tf.reshape(x, [1, 3])]
    fetches.append(tf.ones_like(x))
    feed = np.ones(3, np.float32)
    with open_session(jit=True) as session:
        session.run(v.initializer)
        for value in session.run(fetches, {x: feed}):
            value += 100
        got = session.run(fetches, {x: feed})
    assert [value.flat[0] for value in got] == [2, 2, 2, 2, 1, 1]


def test_a_regions_large_result_is_not_overwritten_while_it_is_held():
    x, kept = tf.placeholder(tf.float32), []
    large = tf.fill([100_000], x) * 2 + tf.range(100_000.0)
    keep = tf.py_func(lambda values: kept.append(values[:3]), [large], [])
    with open_session(jit=True) as session:
        fetched = [session.run([large, keep], {x: number})[0] for number in range(3)]
    assert [each[0] for each in fetched] == [each[0] for each in kept] == [0, 2, 4]


def test_many_threads_share_one_variant():
    total, x = tf.Variable(np.zeros(5000, np.float32)), tf.placeholder(tf.float32, [5000])
    centred = x - tf.reduce_min(x * 2 + x)
    step = [centred[::-1] + tf.reduce_max(centred), total.assign_add(x).op]

    def work(number):
        for _ in range(50):
            got, _ = session.run(step, {x: np.full(5000, number, np.float32)})
            assert (got == -4 * number).all()

    with open_session(jit=True) as session, ThreadPoolExecutor(4) as pool:
        session.run(total.initializer)
        list(pool.map(work, range(4)))
        assert (session.run(total) == 50 * 6).all()


def test_the_debug_dump_names_nodes_and_obstacles(monkeypatch, capfd):
    monkeypatch.setenv("TFMINI_DEBUG", "ir")
    compare(lambda x: tf.cond(x > 0, lambda: tf.exp(x, name="grown"), lambda: x), np.float32(1))
    dumped = capfd.readouterr().err
    assert "cut after: Greater" in dumped and "cond/grown" in dumped and "define i32" in dumped


def test_timing_gives_the_edges_of_each_kernel(monkeypatch):
    timings, original = [], Executable.__call__

    def timed(self, args, step, clock=0):
        if clock:
            return original(self, args, step, clock)
        results, edges = self.timed(args, step)
        timings.append((self.kernel_nodes, edges))
        return results

    monkeypatch.setattr(Executable, "__call__", timed)
    compare(lambda x: tf.reduce_sum(tf.exp(x)), rand(100))
    nodes, edges = timings[-1]
    assert nodes == [("Exp",), ("Sum",)]
    assert len(edges) == 3 and 0 < edges[0] <= edges[1] <= edges[2]


def test_a_training_step_compiles_for_arm(monkeypatch):
    lowered = []

    def lower_only(graph, env, args, signature, finish):
        lowered.append(pipeline.lower_graph(graph, env, args, signature))

    monkeypatch.setenv("TFMINI_JIT_CPU", "aarch64")
    monkeypatch.setattr(pipeline, "compile_graph", lower_only)
    x = tf.placeholder(tf.float32, [None, 5])
    logits = tf.tanh(tf.matmul(x, tf.Variable(rand(5, 3))))
    train = tf.train.AdamOptimizer().minimize(tf.reduce_mean(tf.nn.log_softmax(logits) ** 1.5))
    with open_session(jit=True) as session:
        session.run(tf.global_variables_initializer())
        session.run(train, {x: rand(7, 5)})
    assert not isinstance(lowered[-1], Obstacles)
    assert all(b"\x7fELF" in object_code(kernel)[:4] for kernel in lowered[-1].kernels)
