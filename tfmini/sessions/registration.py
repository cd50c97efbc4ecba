"""A client's graph as its master knows it."""

from __future__ import annotations

import threading
import weakref
from collections.abc import Callable

from tfmini.framework.graph import Graph
from tfmini_core.services.interfaces import Call, MasterService, SessionOptions


class Registration:
    """One session on a master. It is made at first use, and freed when its last holder lets go."""

    def __init__(self, graph: Graph, options: SessionOptions) -> None:
        self.handle = ""
        self.sent = 0  # how many of the graph's nodes the master has
        self._graph = graph
        self._options = options
        self._version = 0
        self._holders: weakref.WeakSet[object] = weakref.WeakSet()
        self._lock = threading.Lock()
        self._free: Callable[[], object] = lambda: None

    def update(self, master: MasterService, call: Call) -> None:
        """Sends the nodes that the master has not seen."""
        with self._lock:
            call.cancellation.check()  # its holder may have closed while this waited for the lock
            nodes = self._graph.nodes_since(self.sent)
            if not self.handle:
                self.handle = master.create_session(nodes, self._options, call)
                self._free = weakref.finalize(self, master.close_session, self.handle)
            elif nodes:
                self._version = master.extend_session(self.handle, nodes, self._version, call)
            self.sent += len(nodes)

    def hold(self, holder: object) -> None:
        with self._lock:
            self._holders.add(holder)

    def let_go(self, holder: object) -> None:
        with self._lock:
            self._holders.discard(holder)
            is_last = not self._holders
        if is_last:
            self._free()
