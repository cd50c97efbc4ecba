"""Random graphs with random placements give one answer on every path."""

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

import tfmini as tf
from tests.support.differential import assert_same
from tests.support.runtime import TASKS, open_session

# Each keeps the shape [3, 3] and is smooth, so that rounding cannot change which way a step goes.
STEPS = {
    "add": lambda a, b, v, flag: a + b,
    "scale": lambda a, b, v, flag: a * tf.sigmoid(b),
    "tanh": lambda a, b, v, flag: tf.tanh(a),
    "matmul": lambda a, b, v, flag: tf.matmul(tf.tanh(a), tf.tanh(b), transpose_b=True),
    "center": lambda a, b, v, flag: a - tf.reduce_mean(b, axis=0),
    "softmax": lambda a, b, v, flag: tf.nn.softmax(a),
    "turn": lambda a, b, v, flag: tf.concat([a[1:], tf.transpose(b)[:1]], 0),
    "constant": lambda a, b, v, flag: tf.sqrt(tf.fill([3, 3], np.float64(2))),
    "read": lambda a, b, v, flag: a + v,
    "look_up": lambda a, b, v, flag: tf.nn.embedding_lookup(v, [2, 0, 2]),
    "update": lambda a, b, v, flag: tf.stop_gradient(tf.assign_add(v, tf.tanh(a))),
    "scatter": lambda a, b, v, flag: tf.stop_gradient(tf.scatter_add(v, [1, 1, 0], tf.tanh(a))),
    "after": lambda a, b, v, flag: read_after(a, v),
    "random": lambda a, b, v, flag: a * tf.random_uniform([3, 3], dtype=tf.float64, seed=1),
    "branch": lambda a, b, v, flag: tf.cond(flag, lambda: a * tf.tanh(v), lambda: b - 1),
    "guarded_update": lambda a, b, v, flag: tf.stop_gradient(
        tf.cond(flag, lambda: b, lambda: v.assign(tf.tanh(a)))
    ),
    "loop": lambda a, b, v, flag: tf.while_loop(
        lambda i, _: i < 3, lambda i, x: (i + 1, tf.tanh(x + b * v)), [0, a]
    )[1],
}

DEVICES = ["", "", "/cpu:0", "/gpu:0", "/gpu:1", TASKS[1], TASKS[2]]

index = st.integers(0, 30)
programs = st.lists(
    st.tuples(st.sampled_from(sorted(STEPS)), index, index, index), min_size=1, max_size=10
)


def read_after(tensor, variable):
    with tf.control_dependencies([tensor]):
        return variable * 1


def run(program, placement_seed, **path):
    rng = np.random.default_rng(placement_seed)
    devices = DEVICES if path.get("on_gpu") else TASKS
    place = (lambda op: op.device or str(rng.choice(devices))) if path.get("on_cluster") else None
    with tf.Graph().as_default(), tf.device(place):
        x, flag = tf.placeholder(tf.float64, [3, 3]), tf.placeholder(tf.bool, [])
        variables = [tf.Variable(np.eye(3) + offset) for offset in (0.25, -0.5)]
        values = [x]
        for step, a, b, v in program:
            values.append(
                STEPS[step](
                    values[-1 - a % len(values)], values[b % len(values)], variables[v % 2], flag
                )
            )
        loss = tf.reduce_sum(tf.square(tf.add_n(values)))
        found = tf.gradients(loss, [x, *variables])
        fetches = [*values, *(tf.convert_to_tensor(g) for g in found if g is not None)]
        # Hypothesis goes on after pytest's own timeout, so a deadlock would never end the test.
        with open_session(operation_timeout_in_ms=60_000, **path) as session:
            session.run(tf.global_variables_initializer())
            feed = np.linspace(-1, 1, 9).reshape(3, 3)
            results = [session.run(fetches, {x: feed, flag: each}) for each in (True, False)]
            return tf.nest.flatten([results, session.run(variables)])


@settings(max_examples=40, deadline=None, derandomize=True, database=None)
@given(programs, index)
def test_every_path_gives_the_same_answer(program, seed):
    want = run(program, seed, optimize=False)
    for path in ({}, {"jit": True}, {"on_cluster": True}, {"on_cluster": True, "jit": True}):
        for got, expected in zip(run(program, seed, **path), want, strict=True):
            assert_same(got, expected, str(path))


@settings(max_examples=6, deadline=None, derandomize=True, database=None)
@given(programs, index)
def test_any_mix_of_cpus_and_gpus_gives_the_same_answer(program, seed):
    want = run(program, seed, optimize=False)
    found = run(program, seed, on_cluster=True, on_gpu=True, allow_soft_placement=True)
    for got, expected in zip(found, want, strict=True):
        assert_same(got, expected, "on GPUs")
