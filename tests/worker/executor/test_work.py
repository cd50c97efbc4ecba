"""What a node is taken to cost in NumPy, which decides when its step is compiled."""

import numpy as np
import pytest

import tfmini as tf
from tests.support.runtime import open_session
from tfmini_core.schema import all_schemas
from tfmini_worker.executor import units, work


@pytest.fixture
def estimates(monkeypatch):
    """Runs some fetches, and gives the estimate for each op type beyond that for any node."""
    found = {}

    def record(node, *shapes):
        found[node.op] = work.estimate_work(node, *shapes) - work.PER_NODE
        return 0

    def run(fetches, feeds):
        with open_session(jit=False) as session:
            session.run(tf.global_variables_initializer())
            session.run(fetches, {x: np.ones(x.shape, x.dtype.as_numpy_dtype) for x in feeds})
        return found

    monkeypatch.setattr(units, "estimate_work", record)
    return run


def test_every_rule_is_for_an_op():
    assert set(work.RULES) <= set(all_schemas())


@pytest.mark.parametrize(
    ("convolve", "op"),
    [(tf.nn.conv2d, "Conv2D"), (tf.nn.depthwise_conv2d, "DepthwiseConv2dNative")],
)
def test_a_convolutions_gradients_cost_what_it_does(estimates, convolve, op):
    inputs = [tf.placeholder(tf.float32, shape) for shape in ([2, 20, 20, 8], [3, 3, 8, 16])]
    found = estimates(tf.gradients(convolve(*inputs, [1, 2, 2, 1], "SAME") ** 2, inputs), inputs)
    assert found[op] == found[f"{op}BackpropInput"] == found[f"{op}BackpropFilter"] > 5


def test_a_product_costs_the_same_however_its_factors_lie(estimates):
    a, turned, b = (tf.placeholder(tf.float32, s) for s in ([9, 500], [500, 9], [500, 70]))
    plain = estimates(tf.matmul(a, b), [a, b])["MatMul"]
    assert estimates(tf.matmul(turned, b, transpose_a=True), [turned, b])["MatMul"] == plain > 5


def test_a_few_rows_of_a_large_table_cost_little(estimates):
    table, ids = tf.Variable(tf.zeros([100_000, 10])), tf.placeholder(tf.int32, [4])
    sparse = tf.scatter_add(table, ids, tf.ones([4, 10]))
    found = estimates([sparse.op, tf.assign_add(table, tf.ones_like(table)).op], [ids])
    assert found["ScatterAdd"] < 1 < 500 < found["AssignAdd"]
