"""Random nests of loops and branches give what the same program gives when Python unrolls it."""

import functools
import random

import numpy as np
import pytest

import tfmini as tf
from tests.support.differential import rand
from tests.support.runtime import open_session, spread_over_tasks


def choose(p, first, second):
    return tf.cond(p, first, second) if tf.is_tensor(p) else (first if p else second)()


def repeat(count, step, start):
    if not tf.is_tensor(count):
        return functools.reduce(lambda state, i: step(i, state), range(count), start)
    return tf.while_loop(lambda i, _: i < count, lambda i, s: (i + 1, step(i, s)), [0, start])[1]


def program(seed, depth, values, n, table):
    """A vector made of `values`. `n` is a tensor for the graph's control flow, or an int."""
    rng = random.Random(seed)
    seeds = [rng.random() for _ in range(3)]
    a, b = (values[-1 - int(rng.random() ** 2 * len(values))] for _ in range(2))

    def part(which, *more, n=n):
        return program(seeds[which], depth - 1, [*values, *more], n, table)

    match rng.choice(["loop", "loop", "cond", "then"] if depth else ["mix", "rows", "same"]):
        case "loop":

            def step(i, state):
                return part(0, *state, n=n + i), part(1, state[0], n=n + i)

            return repeat((n + rng.randrange(3)) % 3, step, (a, b))[rng.randrange(2)]
        case "cond":
            return choose(n % 2 < 1, lambda: part(0), lambda: part(1))
        case "then":
            return part(0, part(1))
        case "mix":
            return tf.sin(a * b + a)
        case "rows":
            return tf.gather(table, n % 3) * a
    return a


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(10, 16))
def test_values_and_two_orders_of_gradients(seed):
    on_cluster = seed % 2 == 1
    with tf.device(spread_over_tasks() if on_cluster else None):
        x, w = (tf.placeholder(tf.float64, [None]) for _ in range(2))
        table, n = tf.placeholder(tf.float64, [3, None]), tf.placeholder(tf.int32, [])

        def derivatives(n):
            results = [program(seed, 3, [w, x], n, table)]
            for _ in range(2):
                squares = [tf.square(each) for each in results[-3:]]
                found = tf.gradients(squares, [x, w, table], unconnected_gradients="zero")
                results += map(tf.convert_to_tensor, found)
            return results

        feeds = {x: rand(2), w: rand(2), table: rand(3, 2), n: 1}
        got, want = derivatives(n), derivatives(1)
    with open_session(on_cluster=on_cluster) as session:
        for pair in zip(*session.run((got, want), feeds)):
            np.testing.assert_allclose(*pair, rtol=1e-8, atol=1e-12)
