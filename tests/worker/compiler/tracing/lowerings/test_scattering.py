import numpy as np
import pytest

import tfmini as tf
from tests.support.compiled import compare
from tests.support.differential import check_error, check_op, ints, rand, raw_op

NAMES = ["Update", "Add", "Sub", "Min", "Max"]


def scatter(name):
    return lambda tf, x, indices, updates: raw_op(
        tf, f"TensorScatter{name}", {"tensor": x, "indices": indices, "updates": updates}
    )


@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize(("indices", "updates"), [((9, 2), (9, 3)), ((2, 6, 1), (2, 6, 5, 3))])
def test_into_a_copy_with_indices_that_repeat(name, indices, updates):
    arguments = rand(4, 5, 3), ints(4, *indices), rand(*updates)
    check_op(scatter(name), *arguments, order=0, compiled=[f"TensorScatter{name}"])


@pytest.mark.parametrize("name", NAMES)
def test_infinities_and_a_vector_of_indices(name):
    x = np.array([np.inf, -np.inf, np.inf, -np.inf, 1], np.float32)
    assert compare(lambda *args: scatter(name)(tf, *args), x, np.array([0, 1]), x[:2])


@pytest.mark.parametrize("index", [-1, 4])
def test_an_index_out_of_range(index):
    check_error(scatter("Update"), rand(4, 3), np.array([[0], [index]]), rand(2, 3))
