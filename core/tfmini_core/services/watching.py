"""What a debugger and the back end agree on: how to ask for a step's tensors, and their form.

A debugger adds the target `_watch:CHANNEL` to a step. Each task then keeps what its nodes computed,
until a second step fetches `_watched:CHANNEL`. So a step that fails can be inspected too, and the
services need no call for debugging. These names cannot clash with those of the user's nodes, which
have no colon and do not start with an underscore.
"""

from __future__ import annotations

import json
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from tfmini_core.dtypes import Array, as_dtype
from tfmini_core.graph.ir import Graph, Ref
from tfmini_core.proto.tensor_pb2 import TensorProto
from tfmini_core.services.interfaces import Signature
from tfmini_core.wire import codec

# The attributes of a watched node: its channel, what the user calls its inputs and outputs, and the
# version of each input. GIVEN marks inputs that no op computes, such as feeds. As they have no
# producer to record them, the first node that uses one does.
CHANNEL, INPUTS, OUTPUT = "_watch", "_watch_inputs", "_watch_output"
VERSIONS, GIVEN = "_watch_versions", "_watch_given"

_WATCH, _WATCHED = "_watch:", "_watched"


def watched(signature: Signature, channel: int) -> Signature:
    """The same step, with its tensors kept. A channel holds those of its latest step."""
    targets = (*signature.targets, f"{_WATCH}{channel}")
    return Signature(signature.feeds, signature.fetches, targets)


def collecting(channel: int) -> Signature:
    """The step that takes a channel's observations from every task, as a vector of strings."""
    return Signature((), (Ref(_WATCHED, channel),), ())


def split_watched(signature: Signature) -> tuple[Signature, int | None]:
    """The step that `watched` was given, and the channel if there is one."""
    *targets, last = signature.targets or ("",)
    if not (last.startswith(_WATCH) and last.removeprefix(_WATCH).isdecimal()):
        return signature, None
    return Signature(signature.feeds, signature.fetches, targets), int(last.removeprefix(_WATCH))


def collected_channel(signature: Signature) -> int | None:
    is_collecting = [ref.node for ref in signature.fetches] == [_WATCHED]
    return signature.fetches[0].port if is_collecting else None


def is_watched(graph: Graph) -> bool:
    return any(CHANNEL in node.attrs for node in graph.walk())


class Source(NamedTuple):
    """One value of a tensor. A variable has a new version after each of a step's writes to it."""

    name: str
    version: int = 0


NAMELESS = Source("")  # an input that has no value to show: a handle, or a whole table


@dataclass(frozen=True, eq=False)
class Observation:
    """One tensor, as it was when a step computed or used it."""

    name: str
    version: int
    node: str  # the tensor's own, or the one that wrote this value to a variable
    device: str
    iteration: tuple[int, ...]  # of each loop around it, outermost first
    time: float  # by its task's clock
    inputs: tuple[Source, ...]  # what `node` was given
    is_computed: bool  # False for a feed, a constant, a variable's value or a loop's argument
    dtype: str
    shape: tuple[int, ...]
    nans: int
    infs: int
    value: Array | None = field(repr=False)  # None if it was too large to keep

    @property
    def is_finite(self) -> bool:
        return not (self.nans or self.infs)

    @property
    def label(self) -> str:
        """The name, and inside a loop the iteration: `while/add:0@3`."""
        return "@".join([self.name, *map(str, self.iteration)])


def count_non_finite(value: Array) -> tuple[int, int]:
    """How many of the elements are NaN, and how many infinite."""
    if value.dtype.kind not in "fc" or np.isfinite(value).all():
        return 0, 0
    return int(np.isnan(value).sum()), int(np.isinf(value).sum())


def dtype_name(value: Array) -> str:
    return as_dtype(value.dtype).name


def encode(observations: Iterable[Observation]) -> list[bytes]:
    """Two strings for each: its facts as JSON, and its value as a TensorProto or nothing."""
    strings = []
    for each in observations:
        facts = {name: fact for name, fact in vars(each).items() if name != "value"}
        value = b"" if each.value is None else codec.encode_tensor(each.value).SerializeToString()
        strings += [json.dumps(facts).encode(), value]
    return strings


def decode(strings: Sequence[bytes]) -> list[Observation]:
    observations = []
    for text, value in zip(strings[::2], strings[1::2], strict=True):
        facts = json.loads(text)
        facts |= {name: tuple(facts[name]) for name in ("iteration", "shape")}
        facts["inputs"] = tuple(Source(*each) for each in facts["inputs"])
        array = codec.decode_tensor(TensorProto.FromString(value)) if value else None
        observations.append(Observation(**facts, value=array))
    return observations
