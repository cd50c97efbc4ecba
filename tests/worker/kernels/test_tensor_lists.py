import numpy as np
import pytest

import tfmini
from tests.support.differential import check_error, raw_op


def test_a_full_list_takes_no_more():
    def build(tf, shape, most, item):
        sizes = {"element_shape": shape, "max_num_elements": most}
        (items,) = raw_op(tf, "EmptyTensorList", sizes, element_dtype=tf.float32)
        for _ in range(2):
            (items,) = raw_op(tf, "TensorListPushBack", {"input_handle": items, "tensor": item})
        return raw_op(tf, "TensorListLength", {"input_handle": items})

    check_error(build, np.int32([]), np.int32(1), np.float32(0))


def listed(tf, tensor):
    inputs = {"tensor": tensor, "element_shape": tf.constant([], tf.int32)}
    return raw_op(tf, "TensorListFromTensor", inputs)[0]


def test_items_are_not_read_as_another_type():
    items = listed(tfmini, tfmini.constant([1.0, 2.0]))
    inputs = {"input_handle": items, "element_shape": tfmini.constant([], tfmini.int32)}
    stacked = raw_op(tfmini, "TensorListStack", inputs, element_dtype=tfmini.string)
    refusal = pytest.raises(tfmini.errors.InvalidArgumentError, match="holds float32")
    with tfmini.Session() as session, refusal:
        session.run(stacked)


def test_indices_must_be_a_vector():
    def build(tf, tensor, index):
        inputs = {"input_handle": listed(tf, tensor), "tensor": tensor, "indices": index}
        (items,) = raw_op(tf, "TensorListScatterIntoExistingList", inputs)
        return raw_op(tf, "TensorListLength", {"input_handle": items})

    check_error(build, np.float32([1]), np.int32(0))


def test_an_optional_is_not_a_list():
    def build(tf, value):
        (optional,) = raw_op(tf, "OptionalFromValue", {"components": [value]})
        return raw_op(tf, "TensorListLength", {"input_handle": optional})

    check_error(build, np.float32(1))
