"""Small graphs that would cost a task much memory or time, of kinds that no shape rule foresees."""

import numpy as np
import pytest

import tfmini as tf
from tests.support.runtime import open_session
from tfmini.sessions.assembly import in_process_master
from tfmini_core import dtypes
from tfmini_core.graph.ir import Node, Ref
from tfmini_core.services.interfaces import Call, SessionOptions, Signature

HUGE = 1 << 22


def sparse(*shape):
    return tf.SparseTensor([[0] * len(shape)], [1], shape)


def padded_batch(n):
    return (
        tf.data.Dataset.from_tensors([1]).padded_batch(1, [n]).make_one_shot_iterator().get_next()
    )


@pytest.mark.parametrize(
    "build",
    [
        lambda: tf.segment_sum([1.0], [HUGE]),
        lambda: tf.segment_max(tf.ones([1, 4096]), [4096]),
        lambda: tf.sparse_reduce_sum(sparse(HUGE, 2), 1),
        lambda: tf.edit_distance(sparse(HUGE, 1), sparse(HUGE, 1)),
        lambda: tf.as_string(1, width=HUGE),
        lambda: padded_batch(HUGE),
    ],
)
def test_a_size_that_comes_from_data_is_limited(using, build):
    using(TFMINI_MAX_TENSOR_BYTES="1M")
    with pytest.raises(tf.errors.ResourceExhaustedError, match="TFMINI_MAX_TENSOR_BYTES"):
        tf.Session().run(build())


def run_on_constants(op, *values, **attrs):
    nodes = [
        Node(f"c{n}", "Const", attrs={"dtype": dtypes.int32, "value": np.array(value, np.int32)})
        for n, value in enumerate(values)
    ]
    node = Node("n", op, tuple(Ref(each.name) for each in nodes))
    nodes.append(node._replace(attrs=node.schema.complete_attrs(attrs)))
    master = in_process_master()
    session = master.create_session(nodes, SessionOptions(), Call())
    master.run_step(session, Signature([], [], ["n"]), [], Call())


def test_a_list_is_limited_and_checks_its_shape(using):
    using(TFMINI_MAX_TENSOR_BYTES="1M")
    types = {"element_dtype": dtypes.float32, "shape_type": dtypes.int32}
    with pytest.raises(tf.errors.ResourceExhaustedError, match="TFMINI_MAX_TENSOR_BYTES"):
        run_on_constants("TensorListReserve", [1], HUGE, **types)
    with pytest.raises(tf.errors.InvalidArgumentError, match="vector of integers"):
        run_on_constants("TensorListReserve", [[1]], 1, **types)


def test_a_handle_of_the_wrong_kind_is_the_callers_mistake():
    reader = tf.WholeFileReader().reader_ref
    size = tf.get_default_graph().create_op("StackPopV2", [reader], attrs={"elem_type": tf.int32})
    with pytest.raises(tf.errors.InvalidArgumentError, match="handle of a Reader"):
        tf.Session().run(size)


@pytest.mark.parametrize("jit", [False, True])
def test_a_window_far_larger_than_its_image_is_quick(jit):
    x = tf.placeholder(tf.float32, [1, 2, 2, 1])
    window = {"ksize": [1, 1 << 30, 1 << 30, 1], "strides": [1] * 4, "padding": "SAME"}
    pools = [tf.nn.max_pool(x, **window), tf.nn.avg_pool(x, **window)]
    with open_session(jit=jit) as session:
        most, mean = session.run(pools, {x: np.arange(4).reshape(1, 2, 2, 1)})
    assert (most.ravel().tolist(), mean.ravel().tolist()) == ([3] * 4, [1.5] * 4)
