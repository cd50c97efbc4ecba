"""The public names that are too small for a test of their own, each against TensorFlow's."""

from pathlib import Path

import numpy as np
import pytest

import tfmini
from tests.support.differential import check_op, rand
from tests.support.oracle import tensorflow


def collections(tf):
    tf.add_to_collections(["a", "b", "a"], 1)
    tf.get_collection_ref("b").append(2)
    tf.get_variable("v", [], collections=["model_variables"])
    yield tf.get_collection("a"), tf.get_collection("b"), [v.name for v in tf.model_variables()]


def static_facts(tf):
    shape = tf.broadcast_static_shape(tf.TensorShape([None, 1]), tf.TensorShape([3]))
    yield shape.as_list(), tf.dimension_value(tf.dimension_at_index(shape, 1))
    yield tf.get_static_value(tf.shape(tf.zeros([2, 3]))).tolist()
    yield tf.get_static_value(tf.placeholder(tf.int32)), tf.executing_eagerly()


def conversions(tf):
    sparse, slices = tf.SparseTensor([[0]], [1], [2]), tf.IndexedSlices(tf.ones([1]), tf.range(1))
    yield tf.convert_to_tensor_or_sparse_tensor(sparse) is sparse
    yield tf.convert_to_tensor_or_indexed_slices(slices) is slices

    class Seven:
        pass

    tf.register_tensor_conversion_function(Seven, lambda *_, **__: tf.constant(7))
    yield tf.get_static_value(tf.convert_to_tensor(Seven()))
    yield tf.compat.as_str_any(b"a"), tf.compat.as_str_any(3), tf.compat.path_to_str(Path("p"))


def scopes(tf):
    with tf.control_dependencies([tf.no_op()]), tf.name_scope("a"), tf.init_scope():
        inner = tf.constant(1)
    yield inner.name, inner.op.control_inputs
    with tf.op_scope([], None, "b"), tf.variable_op_scope([], None, "c"):
        yield tf.get_variable("v", []).name, tf.constant(1).name


def devices(tf):
    spec = tf.DeviceSpec.from_string("/job:ps/cpu:1")
    yield spec.job, spec.task, spec.device_type, spec.device_index
    with tf.device(tf.DeviceSpec(task=2)), tf.device(spec):
        yield tf.constant(1).device
    job = tf.train.JobDef(name="ps", tasks={0: "a:1"})
    yield tf.train.ClusterSpec(tf.train.ClusterDef(job=[job])).as_dict()


def nests(tf):
    yield tf.nest.pack_sequence_as({"b": 0, "a": (0, [0])}, [1, 2, 3])
    yield [tf.nest.is_nested(each) for each in ([], {}, "ab", np.zeros(2))]
    with pytest.raises(ValueError):
        tf.nest.assert_same_structure([1, [2]], [[1], 2])


def errors(tf):
    yield tf.errors.error_code_from_exception_type(tf.errors.InternalError)
    yield tf.errors.exception_type_from_error_code(tf.errors.DATA_LOSS).__name__


def dataset_types(tf):
    dataset = tf.data.Dataset.from_tensors((1, tf.SparseTensor([[0]], [1.0], [2])))
    yield [each.name for each in tf.data.get_output_types(dataset)]
    yield ["Sparse" in each.__name__ for each in tf.data.get_output_classes(dataset)]


@pytest.mark.parametrize(
    "facts", [collections, static_facts, conversions, scopes, devices, nests, errors, dataset_types]
)
def test_facts(facts):
    with tensorflow().Graph().as_default():
        assert list(facts(tfmini)) == list(facts(tensorflow()))


def test_patches():
    window = [1, 2, 2, 1], [1, 1, 2, 1], [1, 1, 1, 1], "SAME"
    check_op(
        lambda tf, x: tf.image.extract_patches(x, *window), rand(2, 3, 4, 2), unknown_shapes=False
    )
