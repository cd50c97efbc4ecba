"""Seeded random programs whose shapes change, each compared with the NumPy kernels on several.

A program is a chain of steps. Each takes matrices of one shape, `[rows, columns]`, and gives
another, so any two fit together. The numbers are doubles, and the few steps that are not smooth
look only at fed values, so that no rounding decides a comparison.
"""

from typing import Any, NamedTuple

import numpy as np

import tfmini as tf
from tests.support import symbolic
from tests.support.differential import assert_all_same

_SIZES = (0, 1, 1, 2, 3, 4, 5, 7, 8, 9, 15, 16, 17, 33)
_TABLE = (11, 3)


class Feeds(NamedTuple):
    x: Any  # [rows, columns]
    y: Any
    ids: Any  # [rows], each less than rows
    edges: Any  # [count, 2], of rows
    cut: Any  # any small integer
    margin: Any  # a small one that is not negative
    flag: Any


class Context:
    """What a step can use besides its two operands."""

    def __init__(self, feeds, rng):
        self.fed, self.rng = feeds, rng
        self.rows, self.columns = tf.shape(feeds.x)[0], tf.shape(feeds.x)[1]
        self.table = tf.Variable(rng.uniform(-1, 1, _TABLE))
        self.total = tf.Variable(np.zeros(_TABLE[1]))

    def pick(self, *choices):
        return choices[self.rng.integers(len(choices))]

    def fitted(self, z):
        """Any matrix, cut and padded to the common shape."""
        z = z[: self.rows, : self.columns]
        missing = tf.shape(self.fed.x) - tf.shape(z)
        return tf.pad(z, [[0, missing[0]], [0, missing[1]]])

    def any_slice(self):
        bounds = None, None, 1, -1, 2, self.fed.cut, -self.fed.margin, self.rows // 2
        return slice(self.pick(*bounds), self.pick(*bounds), self.pick(1, 1, 1, 2, -1, -3))

    def any_axis(self):
        return self.pick(0, 1)


def _reduced(c, a, b):
    reduce = c.pick(tf.reduce_sum, tf.reduce_prod, tf.reduce_logsumexp, tf.reduce_mean)
    return a + reduce(tf.tanh(b), c.pick(0, 1, None), keepdims=True)


def _extremes(c, a, b):
    axis, reduce = c.any_axis(), c.pick(tf.reduce_max, tf.reduce_min)
    places = tf.expand_dims(tf.cast(tf.argmax(c.fed.y, axis), a.dtype), axis)
    return a * reduce(c.fed.x, axis, keepdims=True) + tf.sin(places)


def _rotated(c, a, b):
    return tf.concat([a[c.fed.cut :], tf.tanh(b)[: c.fed.cut]], 0)


def _outer(c, a, b):
    cube = tf.transpose(a[:, :, None] * b[:, None, :], c.pick([0, 1, 2], [0, 2, 1]))
    return tf.tanh(tf.reduce_sum(cube, c.pick(1, 2)))


def _refolded(c, a, b):
    flat = tf.reshape(tf.transpose(a), [-1]) + tf.reshape(b, [c.rows * c.columns])
    return tf.reshape(flat, tf.shape(b))


def _interleaved(c, a, b):
    both = tf.reshape(tf.stack([a, b], 2), [c.rows, 2 * c.columns])
    return both[:, ::2] - both[:, 1::2]


def _halves(c, a, b):
    first, second = tf.split(tf.concat([a, b], c.any_axis()), 2, c.any_axis())
    return c.fitted(first * second)


def _attention(c, a, b):
    scores = tf.matrix_band_part(tf.matmul(a, b, transpose_b=True), -1, 0)
    return tf.matmul(c.pick(tf.nn.softmax, tf.tanh)(scores), a)


def _two_products(c, a, b):
    return tf.tanh(b @ tf.add_n([tf.matmul(a, b, True), tf.matmul(b, c.fed.y, True)]) / 30)


def _messages(c, a, b):
    sources, targets = tf.unstack(c.fed.edges, 2, 1)
    weights = c.pick(1.0, tf.sin(tf.cast(sources + targets, a.dtype))[:, None])
    return b + tf.unsorted_segment_sum(tf.gather(a, sources) * weights, targets, c.rows)


def _masked(c, a, b):
    places = tf.where(c.fed.x > c.pick(0, 0.9))
    return a + tf.scatter_nd(places, tf.gather_nd(b, places), tf.shape(a, out_type=tf.int64))


def _distinct(c, a, b):
    ids, places, counts = tf.unique_with_counts(c.fed.ids)
    means = tf.unsorted_segment_sum(a, places, tf.size(ids)) / tf.cast(counts, a.dtype)[:, None]
    return tf.gather(means * tf.gather(b, ids), places)


def _dealt(c, a, b):
    owners = c.fed.ids % 2
    even, odd = tf.dynamic_partition(a, owners, 2)
    return tf.dynamic_stitch(tf.dynamic_partition(tf.range(c.rows), owners, 2), [-even, odd * odd])


def _runs(c, a, b):
    ids = tf.cumsum(c.fed.ids % 3)
    return tf.gather(c.pick(tf.segment_sum, tf.segment_mean)(a, ids), ids)


def _ranked(c, a, b):
    values, places = tf.nn.top_k(c.fed.x, tf.minimum(c.fed.margin, c.columns))
    return a + c.fitted(values * tf.gather(b, places, batch_dims=1))


def _branches(c, a, b):
    predicate = c.pick(c.fed.flag, c.rows > c.columns, c.fed.cut > 0)
    first, second = (c.pick(*PURE_STEPS) for _ in range(2))
    return tf.cond(predicate, lambda: first(c, a, b), lambda: second(c, b, a))


def _branches_of_two_shapes(c, a, b):
    return c.fitted(tf.cond(c.fed.flag, lambda: a[c.any_slice()], lambda: tf.transpose(b)))


def _three_columns(c, a):
    return tf.tanh(tf.pad(a, [[0, 0], [0, 3]])[:, :3])


def _look_up(c, a, b):
    return a + c.fitted(tf.gather(c.table, c.fed.ids % _TABLE[0]))


def _scatter(c, a, b):
    update = c.pick(tf.scatter_add, tf.scatter_update)
    with tf.control_dependencies([update(c.table, c.fed.ids % _TABLE[0], _three_columns(c, a)).op]):
        return b * tf.reduce_mean(c.table)


def _accumulate(c, a, b):
    change = tf.reduce_sum(_three_columns(c, a), 0) / 100  # or a chain of them would be chaotic
    with tf.control_dependencies([c.total.assign_add(change).op]):
        return b + tf.sin(tf.reduce_sum(c.total))


PURE_STEPS = [
    lambda c, a, b: a + b,
    lambda c, a, b: a * tf.sigmoid(b),
    lambda c, a, b: tf.where(c.fed.x > 0, a, b),
    lambda c, a, b: tf.where(c.fed.ids % 2 > 0, a, tf.zeros_like(b)),
    lambda c, a, b: a + b[:1],
    lambda c, a, b: a * b[:, -1:],
    lambda c, a, b: a - b[c.fed.cut % tf.maximum(c.rows, 1)],
    lambda c, a, b: a[::-1] + b[:, ::-1],
    lambda c, a, b: a + c.fitted(b[c.any_slice(), c.any_slice()]),
    lambda c, a, b: c.fitted(tf.transpose(a)) - b,
    lambda c, a, b: c.fitted(tf.pad(a, [[c.fed.margin, 0], [1, c.fed.margin]])),
    lambda c, a, b: c.fitted(tf.tile(a[:2], [c.fed.margin, 2])),
    lambda c, a, b: tf.roll(a, c.fed.cut, c.any_axis()),
    lambda c, a, b: a * tf.cast(tf.sequence_mask(c.fed.ids, c.columns), a.dtype),
    lambda c, a, b: a + tf.one_hot(c.fed.ids, c.columns, dtype=a.dtype),
    lambda c, a, b: a + tf.fill([c.rows, 1], tf.cast(tf.size(b) % 5, a.dtype)),
    lambda c, a, b: tf.tanh(tf.cumsum(a, c.any_axis(), c.pick(True, False), c.pick(True, False))),
    lambda c, a, b: c.pick(tf.nn.softmax, tf.nn.log_softmax)(a, c.any_axis()),
    lambda c, a, b: tf.tanh(tf.einsum("ij,kj,kl->il", a, b, c.fed.x) / 30),
    lambda c, a, b: tf.gather(a, c.fed.ids) * b,
    lambda c, a, b: tf.reverse_sequence(a, c.fed.ids % (c.columns + 1), 1, 0),
    lambda c, a, b: c.fitted(tf.boolean_mask(a, c.fed.ids % 3 > 0)),
    lambda c, a, b: tf.tensor_scatter_nd_add(a, c.fed.ids[:, None], b),
    *(_reduced, _extremes, _rotated, _outer, _refolded, _interleaved, _halves, _attention),
    *(_two_products, _messages, _masked, _distinct, _dealt, _runs, _ranked),
    *(_branches, _branches, _branches_of_two_shapes),
]
STATEFUL_STEPS = [_look_up, _scatter, _accumulate]


def _build(rng):
    """The placeholders, and what to fetch."""
    feeds = Feeds(*(tf.placeholder(x.dtype, [None] * x.ndim) for x in _arguments(rng, 2, 2, 2)))
    c, values = Context(feeds, rng), [feeds.x, feeds.y]
    has_state = rng.random() < 0.3
    for _ in range(rng.integers(1, 6)):
        step = c.pick(*STATEFUL_STEPS if has_state and rng.random() < 0.5 else PURE_STEPS)
        with tf.control_dependencies(values[-1:] * has_state):  # so that updates have one order
            values.append(step(c, values[-1], c.pick(*values)))
    fetches = [values[-1], c.pick(*values)]
    if not has_state and rng.random() < 0.5:
        gradients = tf.gradients(values[-1], [feeds.x, feeds.y], tf.cos(feeds.y))
        fetches += [tf.convert_to_tensor(g) for g in gradients if g is not None]
    return feeds, fetches


def _arguments(rng, rows, columns, edges):
    x, y = rng.uniform(-1, 1, (2, rows, columns))
    ids, pairs = (rng.integers(max(rows, 1), size=n, dtype=np.int32) for n in (rows, (edges, 2)))
    cut, margin = rng.integers([-5, 0], [6, 4], dtype=np.int32)
    return [np.asarray(each) for each in (x, y, ids, pairs, cut, margin, rng.random() < 0.5)]


def check_program(seed, symbols=None):
    """Gives how many runs it compared, and how many of those ran wholly in compiled code."""
    rng = np.random.default_rng(seed)
    with tf.Graph().as_default() as graph:
        feeds, fetches = _build(rng)
        variables, initialize = tf.global_variables(), tf.global_variables_initializer()

    fixed = {axis: int(rng.choice(_SIZES[1:])) for axis in range(3) if rng.random() < 0.25}

    def arguments(sizes):
        return _arguments(rng, *(fixed.get(axis, size) for axis, size in enumerate(sizes)))

    def run(session, args):
        return [*session.run(fetches, dict(zip(feeds, args))), *session.run(variables)]

    def compare(got, want, label):
        assert_all_same(got, want, f"program {seed}, {label}", tolerance=1e-7)

    drawn, compiled = symbolic.Symbols(rng.choice(["separate", "shared"])), []
    with symbolic.open_twins(graph, symbols or drawn, run, compare, fixed.values()) as twins:
        for session in twins.sessions:
            session.run(initialize)
        twins.compile_for(arguments((6, 10, 12)), must_stay_compiled=False)
        for _ in range(10):
            args = arguments(rng.choice(_SIZES, 3))
            if rng.random() < 0.2:  # one of them may then not fit the others
                index = rng.integers(4)
                args[index] = _arguments(rng, *rng.choice(_SIZES, 3))[index]
            twins.check(args)
            compiled.append(bool(twins.compiler.calls) and all(twins.compiler.calls))
    return len(compiled), sum(compiled)
