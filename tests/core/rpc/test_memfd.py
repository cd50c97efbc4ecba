import fcntl
import os

import pytest

from tfmini_core.rpc import memfd
from tfmini_core.rpc.shared_memory import PeerSegments, SegmentPool


def test_memory_is_shared_under_a_python_that_lacks_the_names_as_condas_does(monkeypatch):
    for module in (os, fcntl):
        for name in dir(module):
            if name.startswith(("memfd_", "MFD_")) or "SEAL" in name:
                monkeypatch.delattr(module, name)
    pool, peer = SegmentPool(lambda _: None), PeerSegments()
    segment = pool.lend(4096)
    pool.close()
    segment.memory[100] = 7
    peer.add(segment.number, segment.descriptor)
    assert peer.borrow(segment.number)[100] == 7
    assert not os.get_inheritable(segment.descriptor)
    with pytest.raises(PermissionError):
        os.ftruncate(segment.descriptor, 1)


def test_a_c_library_without_memfd_gives_no_segment(monkeypatch):
    monkeypatch.setattr(memfd, "_libc", object())
    assert SegmentPool(lambda _: None).lend(4096) is None
