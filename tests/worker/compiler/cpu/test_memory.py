import numpy as np

from tfmini_worker.compiler.cpu.memory import Recycler


def test_memory_is_used_again_only_when_nothing_sees_it():
    recycler = Recycler((1 << 20,), np.dtype(np.float32))
    first = recycler.take()
    part = first[5:7]
    del first
    second = recycler.take()
    assert not np.shares_memory(second, part)
    address, owner = second.ctypes.data, id(second.base)
    del second
    third = recycler.take()
    assert (third.ctypes.data, id(third.base)) == (address, owner)
