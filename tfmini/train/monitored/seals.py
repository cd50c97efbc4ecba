"""A seal on each task that holds variables, which says whether they belong to one model.

That every variable has a value does not show it: when one ps of several restarts, the others keep
values that are newer than the checkpoint until the restore reaches them. So the chief breaks every
seal before it restores or initializes, and mends them when it has finished. A seal that is still
broken tells of a chief that died in between, and a missing one of a task that has restarted.
"""

from __future__ import annotations

import enum
from typing import Any, Self

from tfmini.client.session import Session
from tfmini.framework.build import build_op
from tfmini.framework.collections import GraphKeys
from tfmini.framework.graph import Graph
from tfmini.framework.tensor import Tensor
from tfmini.ops.basic import group
from tfmini.variables.updates import assign, is_variable_initialized
from tfmini_core import dtypes
from tfmini_core.proto.config_pb2 import ConfigProto


class Seal(enum.Enum):
    WHOLE = enum.auto()
    BROKEN = enum.auto()
    MISSING = enum.auto()


class Seals:
    """They have a graph of their own, so that they are in no checkpoint or meta graph."""

    def __init__(self, model: Graph, master: str, config: ConfigProto | None) -> None:
        # A local session's variables are its own, and end with it.
        variables = model.get_collection(GraphKeys.GLOBAL_VARIABLES) if master else []
        graph = Graph()
        self._seals = []
        with graph.as_default():
            for device in sorted({variable.device for variable in variables}):
                with graph.device(device):
                    self._seals.append(_seal())
            self._exist = [is_variable_initialized(seal) for seal in self._seals]
            self._break = group(*(assign(seal, False) for seal in self._seals))
            self._mend = group(*(assign(seal, True) for seal in self._seals))
        self._session = Session(master, graph, config) if self._seals else None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if self._session is not None:
            self._session.close()

    def read(self) -> Seal:
        """BROKEN if any is, and WHOLE only if all are."""
        if self._session is None:
            return Seal.MISSING
        existing = [seal for seal, exists in zip(self._seals, self._run(self._exist)) if exists]
        if existing and not all(self._run(existing)):
            return Seal.BROKEN
        return Seal.WHOLE if len(existing) == len(self._seals) else Seal.MISSING

    def break_all(self) -> None:
        self._run(self._break)

    def mend_all(self) -> None:
        self._run(self._mend)

    def _run(self, fetches: Any) -> Any:
        return None if self._session is None else self._session.run(fetches)


def _seal() -> Tensor:
    # One name on every task, so that workers whose graphs use different tasks find the same seals.
    return build_op("VariableV2", dtype=dtypes.bool, shape=(), shared_name="tfmini_seal")
