"""What a compiled program does about memory: it takes what it needs, and no more over time."""

import gc
import itertools
import resource
import sys

import numpy as np
import pytest

import tfmini as tf
from tests.support.compiled import native_calls
from tests.support.differential import rand
from tests.support.runtime import open_session
from tfmini_worker.compiler.cpu import executable
from tfmini_worker.compiler.cpu.codegen import build_kernel


@pytest.fixture
def arenas(monkeypatch):
    """The bytes of each piece of memory that a heap has asked for."""
    sizes, original = [], executable.new_arena
    monkeypatch.setattr(executable, "new_arena", lambda size: sizes.append(size) or original(size))
    return sizes


def resident_bytes():
    with open("/proc/self/statm") as file:
        return int(file.read().split()[1]) * resource.getpagesize()


def test_memory_and_code_stay_flat_over_100_000_shapes():
    x, w = tf.placeholder(tf.float32, [None, None, None]), tf.Variable(rand(3, 3))
    kept = tf.reshape(tf.boolean_mask(x, x > 0)[:900], [-1, 1]) * w[0]
    loss = tf.reduce_sum(tf.scan(lambda a, b: tf.tanh(a + b), x[:3])) + tf.reduce_sum(kept @ w)
    fetches = [kept, tf.train.GradientDescentOptimizer(1e-9).minimize(loss)]
    data, used, marks = np.abs(rand(47, 47, 47)), set(), []
    shapes = np.random.default_rng(0).permutation([*itertools.product(range(1, 48), repeat=3)])
    with open_session(jit=True) as session, native_calls() as calls:
        session.run(w.initializer)
        for index, (a, b, c) in enumerate(shapes[:100_000]):
            calls.clear()
            session.run(fetches, {x: data[:a, :b, :c]})
            (call,) = calls
            used.add(call)
            if index in (10_000, 99_999):
                gc.collect()
                held = np.array([resident_bytes(), sys.getallocatedblocks()])
                marks.append((held, len(used), build_kernel.cache_info().misses))
    (before, *early), (after, *late) = marks
    assert early == late and len(used) <= 4
    # The process is shared with other tests, so its size wanders. Its objects are counted exactly.
    assert (after - before < [16 << 20, 10_000]).all(), after - before


def test_a_long_loop_needs_the_memory_of_one_iteration(arenas):
    x = tf.placeholder(tf.float32, [None])

    def body(i, y):
        rows = tf.TensorArray(tf.float32, 2).unstack(tf.reshape(tf.tile(y, [2]), [2, -1]))
        return i + 1, tf.cond(i % 2 > 0, lambda: rows.read(0) + 1, lambda: rows.stack()[1] * 1)

    _, y = tf.while_loop(lambda i, _: i < 20_000, body, [0, x])
    with open_session(jit=True) as session:
        assert (session.run(y, {x: np.zeros(10_000)}) == 10_000).all()
    assert 0 < max(arenas) < 2 << 20


def test_a_heap_grows_once_and_is_then_in_one_piece(arenas):
    x = tf.placeholder(tf.float32, [None, None])
    gradient = tf.gradients(tf.scan(lambda a, b: tf.tanh(a * b), x), x)
    with open_session(jit=True) as session:
        first = session.run(gradient, {x: np.ones((300, 9000))})
        count = len(arenas)
        np.testing.assert_array_equal(session.run(gradient, {x: np.ones((300, 9000))}), first)
    assert len(arenas) == count > 2 and arenas[-1] >= sum(arenas[:-1])


@pytest.mark.parametrize("setting", ["TFMINI_MAX_STEP_BYTES", "TFMINI_MAX_TENSOR_BYTES"])
def test_a_symbolic_size_is_held_to_the_limits(setting, monkeypatch):
    monkeypatch.setenv(setting, "16M")
    count, runs = tf.placeholder(tf.int64, []), tf.Variable(0)
    step = [tf.cumsum(tf.cumsum(tf.ones([count, count])))[-1, -1], runs.assign_add(1)]
    with open_session(jit=True) as session, native_calls() as calls:
        session.run(runs.initializer)
        calls.clear()
        assert [session.run(step, {count: n})[0] for n in (2, 3, 1000)] == [3, 6, 500_500]
        for too_many in 3000, 1 << 31, 1 << 32, 1 << 62:
            with pytest.raises(tf.errors.ResourceExhaustedError):
                session.run(step, {count: too_many})
        assert len(calls) == 3
