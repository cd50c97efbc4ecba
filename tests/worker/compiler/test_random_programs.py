"""Random programs of views, broadcasts, joins and updates, which is what fusion can get wrong.

Those of `tests.support.programs` do much more, and are compiled once for many shapes.
"""

import numpy as np
import pytest

import tfmini as tf
from tests.support.compiled import compare
from tests.support.differential import rand
from tests.support.programs import check_program

SIZES = [(3, 5), (8, 8), (1, 19), (17, 17), (12, 33), (6, 1)]


def _assign_then_read(a, b, v):
    with tf.control_dependencies([v.assign(a)]):
        return v + b


def _read_then_assign(a, b, v):
    old = v + 0.0
    with tf.control_dependencies([old]), tf.control_dependencies([v.assign_add(a)]):
        return old * b


def _flipped_in_place(a, b, v):
    return v.assign(v[::-1, ::-1] * 0.5) + a


def _wrapped(a, b, v):
    return tf.reshape(tf.reshape(tf.transpose(a), [-1]) + tf.reshape(b, [-1]), tf.shape(a))


def _interleaved(a, b, v):
    both = tf.reshape(tf.stack([a, b], 2), [tf.shape(a)[0], -1])
    return both[:, ::2] - both[:, 1::2]


# Each keeps the shape of its operands, and is smooth.
STEPS = [
    lambda a, b, v: a + b,
    lambda a, b, v: a * tf.sigmoid(b),
    lambda a, b, v: tf.tanh(a) - v,
    lambda a, b, v: a + b[:1],
    lambda a, b, v: a * b[:, -1:],
    lambda a, b, v: a - b[0, 0],
    lambda a, b, v: a[::-1] + b[:, ::-1],
    lambda a, b, v: tf.concat([a[1:], tf.tanh(b)[:1]], 0),
    lambda a, b, v: tf.concat([a[:, 1:] * 2, b[:, :1]], 1),
    lambda a, b, v: tf.pad(a, [[1, 0], [0, 2]], constant_values=0.5)[:-1, 2:] + b,
    lambda a, b, v: tf.tile(a[:1], [tf.shape(a)[0], 1]) * 0.5,
    lambda a, b, v: tf.transpose(tf.transpose(a) * tf.transpose(b)) * 0.25,
    lambda a, b, v: tf.tanh(tf.matmul(tf.matmul(a, b, transpose_b=True), v) * 0.01 + a[:1]),
    lambda a, b, v: tf.add_n([a, b, a]) / 3,
    lambda a, b, v: tf.cast(tf.tanh(tf.cast(a, tf.float64)), tf.float32),
    lambda a, b, v: tf.zeros_like(a) + tf.ones_like(b) * v,
    lambda a, b, v: v.assign_sub(tf.tanh(a)) * 0.5,
    _assign_then_read,
    _read_then_assign,
    _flipped_in_place,
    _wrapped,
    _interleaved,
]


def check(seed):
    rng = np.random.default_rng(seed)
    shape = SIZES[seed % len(SIZES)]

    def build(x, y):
        variables = [tf.Variable(rand(*shape)) for _ in range(2)]
        values = [x, y]
        for _ in range(rng.integers(2, 12)):
            a, b = values[-1 - rng.integers(2)], values[rng.integers(len(values))]
            with tf.control_dependencies(values[-1:]):  # so that the updates have one order
                values.append(STEPS[rng.integers(len(STEPS))](a, b, variables[rng.integers(2)]))
        return [values[-1], values[rng.integers(len(values))]]

    calls = compare(build, rand(*shape), rand(*shape[::-1]).T, runs=2)
    assert len(calls) == 1


@pytest.mark.parametrize("seed", range(24))
def test_compiled_programs_match_the_reference(seed):
    check(seed)


@pytest.mark.parametrize("first", range(0, 40, 10))
def test_programs_whose_shapes_change(first):
    runs, compiled = np.sum([check_program(seed) for seed in range(first, first + 10)], 0)
    assert compiled > runs / 2  # the others are errors, or repeat an axis whose symbol is 1


@pytest.mark.slow
@pytest.mark.parametrize("cpu", ["host", "x86-64", "avx2"])
def test_on_other_instruction_sets(cpu, monkeypatch):
    from tfmini_worker.compiler.native.target import named_target, runs_here

    if not runs_here(named_target(cpu)):
        pytest.skip(f"this machine cannot run code for {cpu}")
    monkeypatch.setenv("TFMINI_JIT_CPU", cpu)
    for seed in range(100, 130):
        check(seed)
