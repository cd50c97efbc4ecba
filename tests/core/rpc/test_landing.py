import weakref

import numpy as np
import pytest

from tfmini_core.rpc import landing

FLOAT = np.dtype(np.float32)
COUNT = landing.LEAST_KEPT_BYTES // FLOAT.itemsize


@pytest.fixture(autouse=True)
def no_blocks(monkeypatch):
    monkeypatch.setattr(landing, "_blocks", [])


def test_a_block_is_used_again_only_once_no_view_of_it_is_left():
    first = landing.empty((COUNT,), FLOAT)
    block, corner = weakref.ref(first.base), first[:1]
    del first
    second = landing.empty((COUNT,), FLOAT)
    assert second.base is not block()
    del corner
    third = landing.empty((2, COUNT // 2), FLOAT)
    assert third.base is block()
    assert (third.shape, third.dtype) == ((2, COUNT // 2), FLOAT)


def test_what_is_kept_is_bounded():
    blocks = [weakref.ref(landing.empty((COUNT + extra,), FLOAT).base) for extra in range(100)]
    kept = [block().nbytes for block in blocks if block() is not None]
    assert landing.MOST_KEPT_BYTES / 2 < sum(kept) <= landing.MOST_KEPT_BYTES
    assert blocks[-1]() is not None
