"""A Session's link to its master: finding the master, and keeping it up to date with the graph."""

from __future__ import annotations

import threading
import weakref
from collections.abc import Callable

from tfmini.framework.graph import Graph
from tfmini.sessions import targets
from tfmini_core.cluster.addresses import SCHEME, Address
from tfmini_core.errors import InvalidArgumentError, NotFoundError
from tfmini_core.services.interfaces import Call, MasterService, SessionOptions


def connect(target: str) -> MasterService:
    """The master that `target` names. An empty target gets a new one, inside this process."""
    if target in targets.IN_PROCESS:
        return targets.IN_PROCESS[target]
    if not target:
        from tfmini.sessions import assembly

        return assembly.in_process_master(gpus=targets.visible_gpus)
    if not target.strip().startswith(SCHEME):
        raise NotFoundError.of(f"cannot read the target {target!r}", "write it as grpc://host:port")
    try:
        address = Address.parse(target)
    except ValueError as error:
        raise InvalidArgumentError.of(f"the target {error}") from None
    if address.target in targets.IN_PROCESS:
        return targets.IN_PROCESS[address.target]
    from tfmini_core.rpc.master_stub import RemoteMaster

    return RemoteMaster(address)


class Registration:
    """A graph's session on a master. A Session's clones share it; the last to close frees it."""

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

    def acquire(self, holder: object) -> None:
        with self._lock:
            self._holders.add(holder)

    def release(self, holder: object) -> None:
        with self._lock:
            self._holders.discard(holder)
            is_last = not self._holders
        if is_last:
            self._free()
