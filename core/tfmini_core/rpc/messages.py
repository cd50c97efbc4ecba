"""What the two ends of a call agree on: its path, and how tensors ride with its messages."""

from __future__ import annotations

from collections.abc import Sequence

from google.protobuf.descriptor import ServiceDescriptor

from tfmini_core.cluster.gpus import GpuInfo, TaskGpus
from tfmini_core.dtypes import Array
from tfmini_core.errors import InvalidArgumentError
from tfmini_core.graph.devices import parse_device
from tfmini_core.proto.config_pb2 import DeviceAttributes
from tfmini_core.proto.link_pb2 import Welcome
from tfmini_core.proto.tensor_pb2 import TensorProto
from tfmini_core.rpc.frames import Value
from tfmini_core.services import config
from tfmini_core.services.interfaces import DeviceStatus, SessionOptions
from tfmini_core.system import limits
from tfmini_core.wire import codec

_LARGEST_INLINE_CONSTANT = 1024


def service_path(service: ServiceDescriptor) -> str:
    """Our messages are in the package `tfmini`, but TensorFlow's client calls its own."""
    return f"tensorflow.{service.name}"


class Inline:
    """Tensors inside the message, as in a unary call."""

    # A TensorProto may list fewer values than its shape holds, and is padded with the last one.
    _padding = 0  # bytes of that, in this message so far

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
        # A broadcast scalar has zero strides. It stays inline, where it is encoded as one value.
        if value.nbytes > _LARGEST_INLINE_CONSTANT and any(value.strides):
            self.encode(value, into)
        else:
            super().encode(value, into)

    def decode_constant(self, proto: TensorProto) -> Array:
        if not proto.attachment:
            return super().decode(proto)
        value = copy_if_borrowed(self.decode(proto))
        value.flags.writeable = False
        return value


def copy_if_borrowed(value: Array) -> Array:
    """Copies a tensor out of shared memory or a receive buffer, so that those can be reused."""
    return value if value.flags.owndata else value.copy()


def describe_devices(devices: Sequence[DeviceStatus]) -> list[DeviceAttributes]:
    return [
        DeviceAttributes(
            name=device.name,
            device_type=parse_device(device.name).device_type or "",
            incarnation=device.incarnation,
            memory_limit=device.memory_limit,
            physical_device_desc=device.description,
        )
        for device in devices
    ]


def encode_gpus(gpus: TaskGpus) -> Welcome.Gpus:
    return Welcome.Gpus(
        cards=[
            DeviceAttributes(memory_limit=card.memory_limit, physical_device_desc=card.description)
            for card in gpus.cards
        ],
        why_none=gpus.why_none,
        fix=gpus.fix,
        defaults=config.encode_config(SessionOptions(gpus=gpus.defaults)),
    )


def decode_gpus(message: Welcome.Gpus) -> TaskGpus:
    cards = tuple(GpuInfo(each.memory_limit, each.physical_device_desc) for each in message.cards)
    why_none = message.why_none or "it reports none"
    return TaskGpus(cards, why_none, message.fix, config.decode_config(message.defaults).gpus)
