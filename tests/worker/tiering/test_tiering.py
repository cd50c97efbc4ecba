"""When code is compiled, which runs it serves, and what happens when it cannot."""

import itertools
import logging
import os
import re
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import tfmini as tf
from tests.support.compiled import compare, native_calls
from tests.support.differential import assert_same, rand
from tests.support.runtime import open_session
from tfmini_worker.compiler import pipeline
from tfmini_worker.compiler.boundary.arguments import Variant
from tfmini_worker.compiler.cpu.backend import generate
from tfmini_worker.compiler.cpu.executable import CpuExecutable
from tfmini_worker.compiler.native.linker import object_code
from tfmini_worker.compiler.native.target import named_target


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


def first_compiled_run(session, fetch, feeds, most=3000):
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
    assert 2 <= runs[2] < 30


def test_a_cold_run_loads_no_llvm():
    script = (
        "import sys, tfmini as tf; x = tf.placeholder(tf.float32)\n"
        "y = tf.py_func(abs, [x], x.dtype) * 2; s = tf.Session()\n"
        "for _ in range(20): s.run(y, {x: 1})\n"
        "assert 'llvmlite.binding' not in sys.modules"
    )
    environment = {name: value for name, value in os.environ.items() if name != "TFMINI_JIT"}
    subprocess.run([sys.executable, "-c", script], env=environment, check=True)


def run_until_compiled(session, fetch, draw, most=3000):
    with native_calls() as calls:
        for _ in range(most):
            session.run(fetch, draw())
            if calls:
                return
    pytest.fail("it was never compiled")


def test_shapes_that_keep_changing_are_compiled_once(unforced):
    session, outcomes = unforced
    x, rng = tf.placeholder(tf.float32, [None, None]), np.random.default_rng(0)
    y = tf.reduce_sum(tf.tanh(tf.matmul(x, x, transpose_a=True)))
    run_until_compiled(session, y, lambda: {x: rand(*rng.integers(1, 200, 2))})
    with native_calls() as calls:
        for shape in [*rng.integers(1, 300, (300, 2)), (1, 1), (0, 5), (5, 0)]:
            value = rand(*shape) / 9
            assert_same(session.run(y, {x: value}), np.tanh(value.T @ value).sum(), tolerance=1e-3)
    assert len(calls) == 303 and [type(each) for each in outcomes] == [Variant]


def test_shapes_that_each_stay_a_while_are_not_all_compiled(unforced):
    session, outcomes = unforced
    x = tf.placeholder(tf.float32, [None, 1000])
    y = tf.reduce_sum(tf.tanh(tf.matmul(x, x, transpose_b=True)))
    for rows in np.arange(400, 412).repeat(60):
        session.run(y, {x: np.ones((rows, 1000), np.float32)})
    assert [len(each.signature.symbols) for each in outcomes] == [0, 1]


def test_a_recurrence_of_any_length_is_one_call(unforced):
    session, outcomes = unforced
    x, rng = tf.placeholder(tf.float32, [None, None, 32]), np.random.default_rng(0)
    outputs, _ = tf.nn.dynamic_rnn(tf.nn.rnn_cell.BasicRNNCell(64), x, dtype=tf.float32)
    session.run(tf.global_variables_initializer())
    run_until_compiled(session, outputs, lambda: {x: rand(*rng.integers(2, 50, 2), 32)})
    with native_calls() as calls:
        session.run(outputs, {x: rand(61, 999, 32)})
    assert len(calls) == len(outcomes) == 1


def test_a_long_loop_is_taken_over_in_its_first_run(unforced):
    session, outcomes = unforced
    grow = lambda i, rows: (i + 1, tf.concat([rows[-99:], [i * 2]], 0))  # noqa: E731
    shapes = [tf.TensorShape([]), tf.TensorShape([None])]
    _, rows = tf.while_loop(lambda i, _: i < 3_000_000, grow, [0, tf.zeros([0], tf.int32)], shapes)
    assert session.run(rows).tolist() == list(range(5_999_800, 6_000_000, 2))
    assert len(outcomes) <= 2


def test_a_slice_that_starts_to_move_is_compiled_once_more(unforced):
    session, outcomes = unforced
    data, start = rand(4000, 100), tf.placeholder(tf.int32, [])
    total = tf.reduce_sum(tf.tanh(tf.slice(data, [start, 0], [3000, 100]) * 2) + 1)
    run_until_compiled(session, total, lambda: {start: 0})
    starts = itertools.cycle(range(1, 900))
    run_until_compiled(session, total, lambda: {start: next(starts)})
    with native_calls() as calls:
        assert_same(session.run(total, {start: 999}), np.sum(np.tanh(data[999:3999] * 2) + 1))
        with pytest.raises(tf.errors.InvalidArgumentError, match="not inside"):
            session.run(total, {start: 1001})
    assert len(calls) == 1 and len(outcomes) == 2


def test_a_size_that_turns_out_to_be_a_repeated_one_gets_code_of_its_own(unforced):
    session, outcomes = unforced
    x, y = (tf.placeholder(tf.float32, [None, 500]) for _ in range(2))
    total, rng = tf.tanh(x + y), np.random.default_rng(0)
    run_until_compiled(
        session, total, lambda: dict.fromkeys([x, y], rand(rng.integers(2, 400), 500))
    )
    feeds = {x: rand(300, 500), y: rand(1, 500)}
    run_until_compiled(session, total, lambda: feeds)
    assert_same(session.run(total, feeds), np.tanh(feeds[x] + feeds[y]))
    assert len(outcomes) <= 3


def test_one_variant_of_a_region_serves_any_number_of_rows(unforced):
    session, outcomes = unforced
    table, expected = tf.Variable(tf.zeros([500, 300])), np.zeros((500, 300), np.float32)
    ids, rows = tf.placeholder(tf.int64, [None]), tf.placeholder(tf.float32, [None, 300])
    step = [tf.scatter_add(table, ids, rows * 2).op, tf.gather(table, ids) - rows]
    step.append(tf.py_func(lambda: np.float32(0), [], tf.float32))  # so the rest is a region
    session.run(table.initializer)
    rng = np.random.default_rng(0)
    with native_calls() as calls:
        for count in rng.integers(250, 400, 400):
            feeds = {ids: rng.permutation(500)[:count], rows: rand(count, 300)}
            assert_same(session.run(step, feeds)[1], expected[feeds[ids]] - feeds[rows])
            expected[feeds[ids]] += feeds[rows] * 2
        with pytest.raises(tf.errors.InvalidArgumentError):
            session.run(step, {ids: [1, 2, 3], rows: rand(2, 300)})
    assert_same(session.run(table), expected)
    assert sum(isinstance(each, Variant) for each in outcomes) == 1 and len(calls) > 50


def test_a_fault_in_the_compiler_costs_only_speed(unforced, monkeypatch, caplog):
    session, _ = unforced
    monkeypatch.setattr(pipeline, "compile_graph", lambda *args: 1 / 0)
    x = tf.placeholder(tf.float32)
    with caplog.at_level(logging.WARNING, "tfmini"):
        assert first_compiled_run(session, x * x, {x: np.ones(2_000_000, np.float32)}, 99) is None
    assert caplog.text.count("could not compile") == 1


def test_what_has_no_lowering_runs_between_regions():
    def build(x):
        return tf.exp(tf.digamma(x * x + 1) + x) * 2

    assert len(compare(build, rand(5))) == 2


def test_a_shape_that_depends_on_data_leaves_one_call():
    def build(x):
        rows = tf.cast(tf.reduce_max(x), tf.int32)
        return tf.reshape(x * 2, [rows, -1]) + 1

    assert len(compare(build, np.arange(12, dtype=np.float32) / 3)) == 1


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


def test_the_debug_dump_shows_primitives_kernels_and_obstacles(monkeypatch, capfd):
    monkeypatch.setenv("TFMINI_DEBUG", "ir,llvm")

    def build(x):
        return tf.digamma(tf.cond(x > 0, lambda: tf.exp(x, name="grown"), lambda: x))

    compare(build, np.float32(1))
    dumped = capfd.readouterr().err
    assert "left to NumPy: Digamma, as the compiler has no lowering" in dumped
    assert re.search(r"float32\[\] = Map\(.*exp\(x0\).* if %\d+  # cond/grown", dumped)
    assert "Choose(" in dumped and "define i32" in dumped


def test_timing_gives_each_kernel_its_share(monkeypatch):
    timings, original = [], CpuExecutable.__call__

    def timed(self, inputs, step, times=0):
        if times:
            return original(self, inputs, step, times)
        results, nanoseconds = self.timed(inputs, step)
        timings.append((self.kernel_nodes, nanoseconds))
        return results

    monkeypatch.setattr(CpuExecutable, "__call__", timed)
    compare(lambda x: tf.reduce_sum(tf.exp(x)), rand(10_000))
    nodes, nanoseconds = timings[-1]
    assert nodes == [("Exp",), ("Sum",)]
    assert len(nanoseconds) == 2 and min(nanoseconds) > 0


def test_a_recurrent_training_step_compiles_for_arm(monkeypatch):
    programs = []

    def trace_only(graph, env, signature, finish):
        if isinstance(traced := pipeline.trace_graph(graph, env, signature), pipeline.Traced):
            programs.append(traced.program)

    x = tf.placeholder(tf.float32, [None, None, 5])
    outputs, _ = tf.nn.dynamic_rnn(tf.nn.rnn_cell.BasicRNNCell(3), x, dtype=tf.float32)
    train = tf.train.AdamOptimizer().minimize(tf.reduce_mean(tf.nn.log_softmax(outputs) ** 2))
    with open_session(jit=True) as session:
        session.run(tf.global_variables_initializer())
        monkeypatch.setattr(pipeline, "compile_graph", trace_only)
        for shape in (7, 4, 5), (2, 3, 5):
            session.run(train, {x: rand(*shape)})
    step = max(reversed(programs), key=lambda program: len(program.main.instructions))
    kernels = set(generate(step, named_target("aarch64")).kernels)
    assert all(object_code(kernel).startswith(b"\x7fELF") for kernel in kernels)
