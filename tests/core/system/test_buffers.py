import numpy as np
import pytest

from tfmini_core.system.buffers import Buffer


@pytest.mark.parametrize("dtype", [np.float16, np.int64, np.complex64, bool, object])
@pytest.mark.parametrize("shape", [(), (0,), (2, 3)])
def test_a_loan_is_the_same_memory(dtype, shape):
    array = np.zeros(shape, dtype)
    loan = Buffer(array, is_read_only=True).lend()
    array[...] = 1
    assert (loan.shape, loan.dtype, loan.flags.writeable) == (shape, array.dtype, False)
    assert (loan == 1).all()


@pytest.mark.parametrize("view", [lambda x: x, lambda x: x[1:].T[0], lambda x: x.data])
def test_a_loan_lasts_as_long_as_any_view_of_it(view):
    buffer = Buffer(np.zeros((2, 3)))
    held = view(buffer.lend())
    assert buffer.is_lent
    del held
    assert not buffer.is_lent


def test_the_owner_is_no_borrower():
    buffer = Buffer(np.zeros(3))
    stray = buffer.array[1:]
    assert not buffer.is_lent and stray.base is buffer.array
