"""Awkward values, and ways to damage a message with them."""

from __future__ import annotations

import contextlib
import math
import random
from collections.abc import Iterator
from typing import Any

import numpy as np
from google.protobuf.descriptor import FieldDescriptor
from google.protobuf.message import Message

from tfmini_core import dtypes
from tfmini_core.dtypes import Array, DType
from tfmini_core.proto.graph_pb2 import GraphDef
from tfmini_core.schema import all_schemas
from tfmini_core.shapes import ShapeAttr
from tfmini_core.wire import codec

COMMON_DTYPES = [dtypes.float32, dtypes.int32, dtypes.int64, dtypes.float64, dtypes.bool]
COMMON_DTYPES += [dtypes.string, dtypes.uint8, dtypes.float16, dtypes.complex64]

_SMALL = [0, 1, 1, 1, 2, 2, 3, 4, -1]
_EDGES = [-2, 5, 7, 64, 1000, 2**16, 2**20, 2**28, 2**31 - 1, -(2**31), 2**32, 2**40, 2**62]
_EDGES += [2**63 - 1, -(2**63)]
_FLOATS = [0.0, -0.0, 0.5, 1.0, -1.0, 3.0, 1e-30, 1e9, 1e38, math.inf, -math.inf, math.nan]
# All paths are relative, and so stay inside the fuzzer's own folder.
_STRINGS = [b"", b"a", b"data", b"1,2", b"3", b"../outside", b"*", b"(a", b"\xff\0", b"{}", b"GZIP"]
_STRINGS += [
    b"SAME",
    b"NCHW",
    b"ij,jk->ik",
    b"file://printed",
    b"4 0,2",
    b"\n\x02\n\x00",
    b"x" * 99,
]
_DEVICES = ["/job:ps", "/job:worker/task:0", "/job:worker/task:1", "/job:none", "/gpu:0", "/:"]


def make_integer(rng: random.Random, edges: float = 0.25) -> int:
    return rng.choice(_EDGES if rng.random() < edges else _SMALL)


def make_tensor(rng: random.Random, dtype: DType, shape: tuple[int, ...] | None = None) -> Array:
    if shape is None:
        shape = tuple(rng.choices([0, 1, 2, 2, 3, 4, 6, 17], k=rng.choice([0, 1, 1, 2, 2, 3])))
    count, edges = math.prod(shape), rng.choice([0, 0, 0.3, 1])
    if dtype is dtypes.string:
        return np.array(rng.choices(_STRINGS, k=count), object).reshape(shape)
    if dtype.is_integer or dtype is dtypes.bool:
        items = np.array([make_integer(rng, edges) for _ in range(count)], np.int64)
        items = items.clip(-(2**31), 2**31 - 1) if dtype is dtypes.int32 else items
    else:
        items = np.array(rng.choices(_FLOATS if edges else _FLOATS[:6], k=count))
    with np.errstate(all="ignore"):
        return items.astype(dtype.numpy).reshape(shape)


def make_attr(rng: random.Random, kind: type) -> Any:
    if kind is ShapeAttr:
        return ShapeAttr(
            tuple(abs(make_integer(rng, 0.1)) % 2**62 for _ in range(rng.randrange(3)))
        )
    if kind is np.ndarray:
        return make_tensor(rng, dtypes.float32)
    choices: dict[type, list[Any]] = {
        int: [make_integer(rng)],
        bool: [False, True],
        float: _FLOATS,
        str: [text.decode("latin-1") for text in _STRINGS],
        DType: COMMON_DTYPES,
    }
    return rng.choice(choices[kind])


def mutate_tensor(rng: random.Random, value: Array) -> Array:
    """Usually of the same shape, which is what gets past the checks and into compiled code."""
    dtype, roll = dtypes.as_dtype(value.dtype), rng.random()
    if roll < 0.45 and 0 < value.size < 10_000:
        changed = value.copy()
        changed.flat[rng.randrange(value.size)] = make_tensor(rng, dtype, (1,))[0]
        return changed
    shape = [min(size, 8) for size in value.shape[:5]]
    if 0.65 < roll < 0.85 and shape:
        shape[rng.randrange(len(shape))] = rng.choice([0, 1, 2, 5, 33])
    if roll > 0.97:
        dtype = rng.choice(COMMON_DTYPES)
    return make_tensor(rng, dtype, tuple(shape) if roll < 0.85 else None)


def mutate_graph(rng: random.Random, graph: GraphDef) -> None:
    """One change that knows what a graph is, and so often leaves one that runs."""
    bodies = [node for function in graph.library.function for node in function.node_def]
    nodes = [*graph.node, *bodies]
    if not nodes:
        return
    constants = [node for node in nodes if node.op == "Const" and "value" in node.attr]
    node, roll = rng.choice(nodes), rng.random()
    if roll < 0.35 and constants:
        tensor = rng.choice(constants).attr["value"].tensor
        with contextlib.suppress(Exception):  # an earlier change may have broken it
            tensor.CopyFrom(codec.encode_tensor(mutate_tensor(rng, codec.decode_tensor(tensor))))
    elif roll < 0.5 and node.input:
        node.input[rng.randrange(len(node.input))] = rng.choice(nodes).name
    elif roll < 0.55:
        node.input.append(f"^{rng.choice(nodes).name}")
    elif roll < 0.62:
        node.device = rng.choice(_DEVICES)
    elif roll < 0.72 and (like := all_schemas().get(node.op)):
        ports = len(like.inputs), len(like.outputs)
        alike = [n for n, s in all_schemas().items() if (len(s.inputs), len(s.outputs)) == ports]
        node.op = rng.choice(sorted(alike))
    elif roll < 0.95 and node.attr:
        mutate_message(rng, node.attr[rng.choice(sorted(node.attr))])
    else:
        mutate_message(rng, graph)


def mutate_message(rng: random.Random, message: Message) -> None:
    """One change to any field at any depth, whatever it means."""
    holder: Any = rng.choice(list(_messages(message)))
    fields = [field for field, _ in holder.ListFields()]
    field = rng.choice(
        fields if fields and rng.random() < 0.9 else holder.DESCRIPTOR.fields or [None]
    )
    if field is None:
        return
    with contextlib.suppress(ValueError):  # the value does not fit the field
        if field.message_type is not None or rng.random() < 0.1:
            holder.ClearField(field.name)
        elif not field.is_repeated:
            setattr(holder, field.name, _scalar(rng, field))
        elif (items := getattr(holder, field.name)) and rng.random() < 0.7:
            items[rng.randrange(len(items))] = _scalar(rng, field)
        else:
            items.append(_scalar(rng, field))


def mutate_bytes(rng: random.Random, data: bytes) -> bytes:
    start = rng.randrange(len(data) + 1)
    rest = data[start + rng.choice([0, 1, 1, 1, 4, len(data)]) :]
    return data[:start] + rng.randbytes(rng.choice([1, 1, 1, 4])) + rest


def _messages(message: Message) -> Iterator[Message]:
    yield message
    for field, value in message.ListFields():
        if field.message_type is not None:
            is_map = field.message_type.GetOptions().map_entry
            items = [value[key] for key in sorted(value)] if is_map else value
            for item in items if field.is_repeated else [items]:
                if isinstance(item, Message):
                    yield from _messages(item)


def _scalar(rng: random.Random, field: FieldDescriptor) -> Any:
    if field.type == field.TYPE_BYTES:
        return rng.choice(_STRINGS)
    if field.type == field.TYPE_ENUM:
        return rng.choice([*range(25), 101, 103])
    kinds = {field.TYPE_STRING: str, field.TYPE_BOOL: bool}
    kinds |= {field.TYPE_FLOAT: float, field.TYPE_DOUBLE: float}
    return make_attr(rng, kinds[field.type]) if field.type in kinds else make_integer(rng, 0.5)
