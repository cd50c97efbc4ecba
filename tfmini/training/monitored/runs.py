"""How a chief that starts can tell that the variables on the tasks are those of its own run.

A run is known by its model's variables and by where it would restore from, with that folder's list
of checkpoints as the run itself last wrote it. A digest of these is stamped on the tasks. So a
changed model, another folder or an edited list is another run, which begins with a restore.
"""

from __future__ import annotations

import atexit
import hashlib
import logging
import math
import os
from dataclasses import dataclass, field

from tfmini.framework.build import build_op
from tfmini.framework.collections import GraphKeys
from tfmini.framework.defaults import get_default_graph
from tfmini.framework.graph import Graph
from tfmini.framework.tensor import Tensor
from tfmini.ops.dense.math import logical_and, reduce_max, reduce_min
from tfmini.saving.checkpoints.saver import SAVE_LISTENERS
from tfmini.sessions.session import Session
from tfmini.training.monitored.seals import NO_RUN, Seals
from tfmini.variables.variable import Variable
from tfmini_core.errors import OpError
from tfmini_core.formats.bundle.checkpoint_state import read_state
from tfmini_core.proto.config_pb2 import ConfigProto

_STAMP_TIMEOUT_MS = 3000

_log = logging.getLogger("tfmini")


@dataclass
class Run:
    """A chief's run on a cluster. It is stamped at each save, and by `begin`."""

    graph: Graph
    master: str
    config: ConfigProto | None
    folder: str | None  # its real path
    checkpoint: str | None  # where the chief was told to restore just this one
    _has_saved: bool = field(default=False, compare=False)
    _has_diverged: bool = field(default=False, compare=False)

    @staticmethod
    def of(graph: Graph) -> list[Run]:
        """The run of the graph's latest chief, if it has had one."""
        return graph.get_collection(SAVE_LISTENERS)

    def is_intact(self) -> bool:
        """Whether the tasks hold this run's variables, in a state to train on."""
        with Seals(self.graph, self.master, self.config) as seals:
            return seals.belong_to(self._digest()) and self._weights_are_finite()

    def after_save(self, folder: str) -> None:
        if os.path.realpath(folder) == self.folder:
            self._has_saved = True
            self._stamp(NO_RUN if self._has_diverged else self._digest())

    def begin(self) -> None:
        """For a chief that will say when it ends."""
        self._has_diverged = False
        self._stamp(self._digest())
        atexit.unregister(self.end)
        atexit.register(self.end)  # many scripts never close their session

    def end(self, on_purpose: bool = True) -> None:
        """After a chief that left on purpose and saved nothing, the next means to start anew."""
        atexit.unregister(self.end)
        if on_purpose and not self._has_saved:
            self._stamp(NO_RUN)

    def diverge(self) -> None:
        """No chief may go on from these variables."""
        self._has_diverged = True
        self._stamp(NO_RUN)

    def _digest(self) -> bytes:
        model = sorted(
            (each.name, each.dtype.name, str(each.shape), each.device)
            for each in self.graph.get_collection(GraphKeys.GLOBAL_VARIABLES)
        )
        listed = self.folder and read_state(self.folder)
        described = repr((model, self.checkpoint, self.folder, str(listed)))
        return hashlib.sha256(described.encode(errors="surrogateescape")).hexdigest().encode()

    def _stamp(self, run: bytes) -> None:
        """Training does not depend on it, so it waits little for a task, and raises nothing."""
        config = ConfigProto()
        config.MergeFrom(self.config or ConfigProto())
        config.operation_timeout_in_ms = _STAMP_TIMEOUT_MS
        try:
            with Seals(self.graph, self.master, config) as seals:
                seals.stamp(run)
        except OpError as error:
            _log.info("The tasks could not be told of this run: %s", error)

    def _weights_are_finite(self) -> bool:
        """The last chief may have died of a check of its own, such as an assert on the loss."""
        weights = self.graph.get_collection(GraphKeys.TRAINABLE_VARIABLES)
        with Graph().as_default(), Session(self.master, config=self.config) as session:
            checks = [_is_finite(each) for each in weights if each.dtype.is_floating]
            return not checks or all(session.run(checks))


def _is_finite(weight: Variable) -> Tensor:
    """In the default graph. The extremes need no scratch space, and a NaN fails both tests."""
    attrs = weight.op.attrs
    with get_default_graph().device(weight.device):
        value = build_op(
            "VariableV2",
            dtype=attrs["dtype"],
            shape=attrs["shape"],
            container=attrs["container"],
            shared_name=attrs["shared_name"] or weight.op.name,
        )
        return logical_and(reduce_min(value) > -math.inf, reduce_max(value) < math.inf)
