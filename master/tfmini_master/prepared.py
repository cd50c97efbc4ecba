"""The callables and partial runs that TensorFlow's client has a master keep for it."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from functools import partial
from typing import TypeVar
from weakref import WeakKeyDictionary

from tfmini_core.dtypes import Array
from tfmini_core.errors import InvalidArgumentError
from tfmini_core.services.interfaces import Call, Signature
from tfmini_core.services.partial_run import PartialRun
from tfmini_core.system import limits
from tfmini_master.service import Master
from tfmini_master.session import MasterSession

T = TypeVar("T")


class PreparedSteps:
    """Each goes when it is released or complete, or with its session."""

    def __init__(self, master: Master) -> None:
        self._master = master
        self._handles = itertools.count(1)
        self._kept: WeakKeyDictionary[MasterSession, dict[int, object]] = WeakKeyDictionary()

    def keep(self, session: str, item: object) -> int:
        kept, handle = self._of(session), next(self._handles)
        limits.PLANS.check(len(kept) + 1, "the session's callables and partial runs would be")
        kept[handle] = item
        return handle

    def find(self, session: str, handle: int, kind: type[T]) -> T:
        item = self._of(session).get(handle)
        if not isinstance(item, kind):
            raise InvalidArgumentError.of("this callable or partial run is unknown, or has ended")
        return item

    def release(self, session: str, handle: int) -> None:
        self._of(session).pop(handle, None)

    def begin_partial_run(self, session: str, whole: Signature) -> str:
        return str(self.keep(session, PartialRun(self._master.find(session).planner.nodes, whole)))

    def advance(
        self, session: str, handle: str, part: Signature, feeds: Sequence[Array], call: Call
    ) -> list[Array]:
        number = int(handle) if handle.isdecimal() else 0
        run = self.find(session, number, PartialRun)
        results = run.advance(part, feeds, partial(self._master.run_step, session, call=call))
        if run.is_complete:
            self.release(session, number)
        return results

    def _of(self, session: str) -> dict[int, object]:
        return self._kept.setdefault(self._master.find(session), {})
