import tracemalloc

import numpy as np
import pytest

from tfmini_core.rpc import receive_buffers

FLOAT = np.dtype(np.float32)
COUNT = receive_buffers.MIN_BUFFER_BYTES // FLOAT.itemsize


@pytest.fixture(autouse=True)
def empty_pool(monkeypatch):
    monkeypatch.setattr(receive_buffers, "_pool", [])


def test_a_buffer_is_reused_only_once_no_view_of_it_is_left():
    first = receive_buffers.empty((COUNT,), FLOAT)
    first[0] = 7
    address, corner = first.ctypes.data, first[:1]
    del first
    second = receive_buffers.empty((COUNT,), FLOAT)
    assert not np.shares_memory(second, corner)
    del corner
    third = receive_buffers.empty((2, COUNT // 2), FLOAT)
    assert (third.ctypes.data, third[0, 0]) == (address, 7)
    assert (third.shape, third.dtype) == ((2, COUNT // 2), FLOAT)


def test_the_pool_holds_memory_up_to_its_limit():
    tracemalloc.start()
    try:
        for extra in range(100):
            receive_buffers.empty((COUNT + extra,), FLOAT)
        held, _ = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert receive_buffers.MAX_POOL_BYTES / 2 < held <= receive_buffers.MAX_POOL_BYTES
