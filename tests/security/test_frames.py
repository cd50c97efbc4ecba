"""Frames that no honest peer would write."""

import os

import numpy as np
import pytest

from tfmini_core.errors import ResourceExhaustedError
from tfmini_core.proto.link_pb2 import FrameHeader
from tfmini_core.rpc.frames import FrameReader
from tfmini_core.rpc.shared_memory import Segment


class Recorded:
    def __init__(self, data, descriptor=None):
        self._packets, self._descriptor = iter([data]), descriptor

    def receive(self):
        return memoryview(next(self._packets))

    def take_descriptor(self):
        return self._descriptor


def read(data=b"", descriptor=None, segment=0, **layout):
    header = FrameHeader(segment=segment, tensors=[layout]).SerializeToString()
    frame = len(header).to_bytes(8, "little") + header + data
    return FrameReader(Recorded(frame, descriptor), owns_memory=False).read()[1][0]


@pytest.mark.parametrize(
    "layout",
    [
        {"dtype": "DT_RESOURCE"},
        {"dtype": "DT_FLOAT", "shape": [-1]},
        {"dtype": "DT_FLOAT", "shape": [1] * 65},
        {"dtype": "DT_FLOAT", "offset": 64},
        {"dtype": "DT_FLOAT", "offset": 64, "segment": 1},
    ],
)
def test_an_impossible_tensor_is_refused(layout):
    with pytest.raises(ValueError, match=r"impossible|shared memory"):
        read(bytes(4), **layout)


@pytest.mark.parametrize(("offset", "size"), [(65, 1), (64, 1009), (1 << 63, 1)])
def test_a_tensor_must_lie_aligned_inside_its_segment(offset, size):
    segment = Segment(1, 4096)

    def shared(offset, size):
        descriptor = os.dup(segment.descriptor)
        return read(b"", descriptor, 1, dtype="DT_FLOAT", shape=[size], offset=offset)

    assert shared(64, 1008).shape == (1008,)
    with pytest.raises(ValueError, match="outside its shared memory"):
        shared(offset, size)


def test_every_true_arrives_as_one():
    flags = read(bytes([0, 1, 2, 255]), dtype="DT_BOOL", shape=[4])
    assert flags.view(np.uint8).tolist() == [0, 1, 1, 1]


def test_declared_sizes_are_refused_before_their_bytes_come():
    with pytest.raises(ResourceExhaustedError, match="TFMINI_MAX_MESSAGE_BYTES"):
        FrameReader(Recorded(b"\xff" * 8), owns_memory=False).read()
    with pytest.raises(ResourceExhaustedError, match="TFMINI_MAX_TENSOR_BYTES"):
        read((1 << 60).to_bytes(8, "little"), dtype="DT_STRING", shape=[1])
