import numpy as np

from tests.support.differential import check_error, raw_op


def test_a_full_list_takes_no_more():
    def build(tf, shape, most, item):
        sizes = {"element_shape": shape, "max_num_elements": most}
        (items,) = raw_op(tf, "EmptyTensorList", sizes, element_dtype=tf.float32)
        for _ in range(2):
            (items,) = raw_op(tf, "TensorListPushBack", {"input_handle": items, "tensor": item})
        return raw_op(tf, "TensorListLength", {"input_handle": items})

    check_error(build, np.int32([]), np.int32(1), np.float32(0))
