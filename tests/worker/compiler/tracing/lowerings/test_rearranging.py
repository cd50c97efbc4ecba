"""Ops that are views, joins or contractions: each is one call, with the reference's values."""

import numpy as np
import pytest

import tfmini as tf
from tests.support.compiled import compare
from tests.support.differential import ints, rand

IMAGE = (2, 4, 6, 8)
CASES = {
    "transpose": lambda x: tf.transpose(x, [3, 0, 2, 1]),
    "strided": lambda x: x[1, ::-2, None, ..., 1:7:3],
    "strided gradient": lambda x: tf.gradients(tf.square(x[:, 1::2, 4]), x),
    "empty slice": lambda x: tf.concat([x[:, 4:], x[:, :1], x[:, 3:1]], 1),
    "split": lambda x: tf.split(x, [1, -1, 3], 3),
    "unstack": lambda x: tf.stack(tf.unstack(x, 4, 1)[::-1], -1),
    "tile": lambda x: tf.tile(x[:1], [3, 1, 2, 1]),
    "pad": lambda x: tf.pad(x, [[0, 0], [1, 2], [0, 3], [2, 0]], constant_values=7),
    "reflect": lambda x: tf.pad(x, [[0, 1], [3, 2], [0, 0], [2, 0]], "REFLECT"),
    "symmetric": lambda x: tf.pad(x, [[2, 1], [0, 4], [0, 0], [2, 0]], "SYMMETRIC"),
    "reverse": lambda x: tf.reverse(x, [0, -1]),
    "roll": lambda x: tf.roll(x, [1, -13, 4], [0, 2, 1]),
    "band": lambda x: [tf.matrix_band_part(x, -1, 0), tf.matrix_band_part(x, 1, 2)],
    "depth": lambda x: [tf.space_to_depth(x, 2), tf.depth_to_space(x, 2)],
    "to batch": lambda x: tf.space_to_batch_nd(x, [2, 4], [[1, 1], [0, 2]]),
    "to space": lambda x: tf.batch_to_space_nd(x, [1, 2], [[1, 0], [2, 1]]),
    "one hot": lambda x: tf.one_hot(tf.cast(x * 3, tf.int32), 5, 2.0, -1.0, axis=1),
}


@pytest.mark.parametrize("name", CASES)
def test_rearranging(name):
    assert len(compare(CASES[name], rand(*IMAGE))) == 1


@pytest.mark.parametrize(("seq", "batch"), [(1, 0), (0, 2)])
def test_reverse_sequence(seq, batch):
    x = rand(4, 5, 3)
    lengths = ints(x.shape[seq] + 1, x.shape[batch])
    assert len(compare(lambda x, n: tf.reverse_sequence(x, n, seq, batch), x, lengths)) == 1


@pytest.mark.parametrize(
    ("equation", "shapes"),
    [
        ("bti,ij->btj", [(2, 3, 5), (5, 7)]),
        ("bqhd,bkhd->bhqk", [(2, 3, 4, 5), (2, 6, 4, 5)]),
        ("...ij,...kj->...ki", [(2, 1, 3, 4), (5, 6, 4)]),
        ("ab,c->ca", [(2, 3), (4,)]),
        ("i,i->", [(9,), (9,)]),
        ("abc->ca", [(2, 3, 4)]),
    ],
)
def test_einsum(equation, shapes):
    def build(*inputs):
        y = tf.einsum(equation, *inputs)
        return y, tf.gradients(y * y, inputs)

    assert len(compare(build, *(rand(*shape) for shape in shapes))) == 1


def test_feeds_may_have_any_strides():
    x = rand(6, 20)
    views = [x.T, x[::-1, ::3], np.broadcast_to(x[0], (4, 20)), x[:0]]
    assert len(compare(lambda *xs: [tf.matmul(x, x + 1, False, True) for x in xs[:3]], *views)) == 1
