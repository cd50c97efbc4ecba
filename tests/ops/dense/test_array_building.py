"""The loose arguments that real programs pass, and what is known before the graph runs."""

import numpy as np

import tfmini
from tests.support.differential import assert_same, check_op, rand
from tests.support.oracle import tensorflow


def everyday_calls(tf, x):
    n, ids = tf.shape(x)[0], tf.constant([1, 0])
    return [
        *(tf.shape(x), tf.size(x), tf.rank(x), x[0], x[n - 1], x[:, 1:][0], x[np.int64(1)]),
        *(tf.zeros([2, 3]), tf.zeros([50, 50]), tf.zeros([n, 3]), tf.ones(np.array([2, 1]))),
        *(tf.ones([tf.Dimension(2), n]), tf.zeros(tf.TensorShape([2])), tf.zeros(n), tf.ones(())),
        *(
            tf.zeros_like(x),
            tf.ones_like(x),
            tf.zeros_like([1, 2]),
            tf.fill([2], 1),
            tf.fill([], 1.0),
        ),
        *(tf.reshape(x, [-1, tf.Dimension(3)]), tf.reshape(x[0, :1], [])),
        *(tf.expand_dims(x, [0]), tf.squeeze(x[:1], 0), tf.transpose(x), tf.tile(x, [n, 1])),
        *(tf.transpose(np.eye(2)), tf.range(n), tf.range(np.int64(3)), tf.range(1.0, 3)),
        *(tf.concat([x, np.ones((1, 3))], 0), tf.concat([[n], [1]], 0), tf.concat([[], ids], 0)),
        *(tf.concat([np.ones(2), np.ones(1)], 0), tf.concat(x, 0), tf.concat((x, x), -1)),
        *(tf.stack([n, 2]), tf.stack([ids, [3, 4]], 1), tf.stack([x, x]), tf.stack(x)),
        *(tf.split(x, 3, 1)[1], tf.split(x, np.array([1, 2]), 1)[1], tf.unstack(x, 3, 1)[1]),
        *(tf.slice(x, [0, 0], [1, -1]), tf.gather(x, ids), tf.gather([1.0, 2.0], np.int64([1]))),
        *(
            tf.one_hot(tf.cast(ids, tf.uint8), 2),
            tf.one_hot([1], 2, dtype=tf.bool, on_value=True, off_value=False),
        ),
        *(
            tf.pad(x, [[n, 0], [0, 0]]),
            tf.reverse(x, [0]),
            tf.unique(ids).idx,
            tf.nn.top_k(x).values,
        ),
        *(tf.nn.embedding_lookup(x, ids), tf.sequence_mask(ids, 3), tf.gather_nd(x, [[0, 1]])),
    ]


def test_everyday_calls():
    check_op(everyday_calls, rand(2, 3), order=0)


def test_results_are_named_as_in_tensorflow():
    def names(tf):
        with tf.Graph().as_default():
            return [y.name for y in everyday_calls(tf, tf.placeholder(tf.float32, [None, 3]))]

    assert names(tfmini) == names(tensorflow())


def test_gradients_when_not_even_the_rank_is_known():
    def build(tf, x, axis):
        x = tf.placeholder_with_default(x, None)
        return [
            *(
                tf.transpose(x),
                tf.tile(x, [2, 1]),
                tf.concat([x, x], -1),
                x[..., 1:],
                tf.squeeze(x),
            ),
            *(tf.gather(x, [[1, 1]]), tf.gather(x, [2, 0], axis=axis), tf.slice(x, [0, 1], [1, 2])),
            *(tf.broadcast_to(x, [2, 2, 3]), tf.pad(x, [[1, 1], [0, 2]]), tf.nn.top_k(x, 2).values),
            *(tf.segment_mean(x, [0, 0]), tf.unsorted_segment_mean(x, [1, 1], 2), tf.sort(x)),
            *(tf.boolean_mask(x, [False, True]), tf.nn.embedding_lookup([x, x], [3, 0])),
        ]

    check_op(build, rand(2, 3), np.int32(1))


def test_one_vector_of_coordinates_has_a_gradient():
    x = tfmini.zeros([2, 2, 2])
    (gradient,) = tfmini.gradients(tfmini.gather_nd(x, [1, 0]), x)
    with tfmini.Session() as session:
        assert_same(session.run(gradient), np.float32([[[0, 0], [0, 0]], [[1, 1], [0, 0]]]))


def test_a_variable_is_gathered_from_inside_loops_and_branches():
    def build(tf, ids):
        with tf.device("/cpu:0"):
            table = tf.Variable(np.arange(8, dtype=np.float32).reshape(4, 2))
        rows = tf.map_fn(lambda i: tf.gather(table, i) ** 2, ids, tf.float32)
        return rows, tf.cond(ids[0] > 0, lambda: tf.nn.embedding_lookup(table, ids), lambda: rows)

    check_op(build, np.int32([3, 0, 3]))
