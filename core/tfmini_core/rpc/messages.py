"""What the two ends of a call agree on: its path, and how tensors ride with its messages."""

from __future__ import annotations

from collections.abc import Sequence

from google.protobuf.descriptor import ServiceDescriptor

from tfmini_core import codec, limits
from tfmini_core.dtypes import Array
from tfmini_core.errors import InvalidArgumentError
from tfmini_core.proto.config_pb2 import DeviceAttributes
from tfmini_core.proto.tensor_pb2 import TensorProto
from tfmini_core.rpc.frames import Value
from tfmini_core.services import TaskStatus

_LARGEST_INLINE_CONSTANT = 1024


def service_path(service: ServiceDescriptor) -> str:
    """Our messages are in the package `tfmini`, but TensorFlow's client calls its own."""
    return f"tensorflow.{service.name}"


class Inline:
    """Tensors inside the message, as in a unary call."""

    _padding = 0  # bytes, in all of this message's tensors so far

    def encode(self, value: Array, into: TensorProto) -> None:
        codec.encode_tensor(value, into)

    def decode(self, proto: TensorProto) -> Array:
        if padding := codec.padding_bytes(proto):
            self._padding += padding
            limits.PADDING_BYTES.check(self._padding, "repeating the tensors' last values takes")
        return codec.decode_tensor(proto)

    def encode_constant(self, value: Array, into: TensorProto) -> None:
        codec.encode_tensor(value, into)

    def decode_constant(self, proto: TensorProto) -> Array:
        return self.decode(proto)


class Attachments(Inline):
    """Tensors beside the message, in its frame: no copy into protobuf, and no 2 GB limit."""

    def __init__(self, incoming: Sequence[Value] = ()) -> None:
        self.incoming = incoming
        self.outgoing: list[Value] = []

    def encode(self, value: Array, into: TensorProto) -> None:
        self.outgoing.append(value)
        into.attachment = len(self.outgoing)

    def decode(self, proto: TensorProto) -> Array:
        number = proto.attachment
        if not number:
            return super().decode(proto)
        value = self.incoming[number - 1] if number <= len(self.incoming) else None
        if value is None:
            raise InvalidArgumentError.of("a message names a tensor that did not come with it")
        return value

    def encode_constant(self, value: Array, into: TensorProto) -> None:
        # One value that fills a shape has no strides, and its message holds just that value.
        if value.nbytes > _LARGEST_INLINE_CONSTANT and any(value.strides):
            self.encode(value, into)
        else:
            super().encode(value, into)

    def decode_constant(self, proto: TensorProto) -> Array:
        if not proto.attachment:
            return super().decode(proto)
        value = kept(self.decode(proto))
        value.flags.writeable = False
        return value


def kept(value: Array) -> Array:
    """`value`, out of the link's shared memory, for a holder that may keep it for long."""
    return value if value.flags.owndata else value.copy()


def describe_devices(tasks: Sequence[TaskStatus]) -> list[DeviceAttributes]:
    return [
        DeviceAttributes(name=name, device_type="CPU", incarnation=task.incarnation)
        for task in tasks
        for name in task.devices
    ]
