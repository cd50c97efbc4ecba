"""A seal on each task that holds variables, which says whether they belong to one model.

That every variable has a value does not show it: when one ps of several restarts, the others keep
values that are newer than the checkpoint until the restore reaches them. So the chief breaks every
seal before it restores or initializes, and mends them when it has finished. A seal that is still
broken tells of a chief that died in between, and a missing one of a task that has restarted.

Beside each seal is a stamp, which names the run that the variables belong to (see `runs`).
"""

from __future__ import annotations

import enum
from collections.abc import Sequence
from typing import Any, Self

from tfmini.framework.build import build_op
from tfmini.framework.collections import GraphKeys
from tfmini.framework.defaults import get_default_graph
from tfmini.framework.graph import Graph
from tfmini.framework.tensor import Tensor
from tfmini.ops.basic import group, placeholder
from tfmini.sessions.session import Session
from tfmini.variables.updates import assign, is_variable_initialized
from tfmini_core import dtypes
from tfmini_core.dtypes import DType
from tfmini_core.proto.config_pb2 import ConfigProto

NO_RUN = b""


class Seal(enum.Enum):
    WHOLE = enum.auto()
    BROKEN = enum.auto()
    MISSING = enum.auto()


class Seals:
    """They have a graph of their own, so that they are in no checkpoint or meta graph."""

    def __init__(self, model: Graph, master: str, config: ConfigProto | None) -> None:
        # A local session's variables are its own, and end with it.
        variables = model.get_collection(GraphKeys.GLOBAL_VARIABLES) if master else []
        devices = sorted({variable.device for variable in variables})
        self._master, self._config, self._graph = master, config, Graph()
        with self._graph.as_default():
            self._seals = _one_on_each(devices, "tfmini_seal", dtypes.bool)
            self._stamps = _one_on_each(devices, "tfmini_run", dtypes.string)
            self._run_name = placeholder(dtypes.string, ())
            self._exist = [is_variable_initialized(seal) for seal in self._seals]
            self._stamp = group(*(assign(stamp, self._run_name) for stamp in self._stamps))
            self._break = group(self._stamp, *(assign(seal, False) for seal in self._seals))
            self._mend = group(*(assign(seal, True) for seal in self._seals))
        self._session = Session(master, self._graph, config) if devices else None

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

    def belong_to(self, run: bytes) -> bool:
        """Whether all are whole, and have this stamp."""
        return self.read() is Seal.WHOLE and set(self._run(self._stamps)) == {run}

    def stamp(self, run: bytes) -> None:
        self._run(self._stamp, {self._run_name: run})

    def break_all(self) -> None:
        """Then evicts every training session, so that none steps until it has seen them whole."""
        if self._session is None:
            return
        self._run(self._break, {self._run_name: NO_RUN})
        evicting = ConfigProto(evicts=True)
        evicting.MergeFrom(self._config or ConfigProto())
        with Session(self._master, self._graph, evicting) as session:
            session.run(self._exist)

    def mend_all(self) -> None:
        self._run(self._mend)

    def _run(self, *step: Any) -> Any:
        return None if self._session is None else self._session.run(*step)


def _one_on_each(devices: Sequence[str], name: str, dtype: DType) -> list[Tensor]:
    # One name on every task, so that workers whose graphs use different tasks find the same ones.
    variables = []
    for device in devices:
        with get_default_graph().device(device):
            variables.append(build_op("VariableV2", dtype=dtype, shape=(), shared_name=name))
    return variables
