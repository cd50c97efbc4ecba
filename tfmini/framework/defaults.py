"""The default graph and the default session of each thread."""

from __future__ import annotations

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any, Protocol, TypeVar

from tfmini_core import forks

if TYPE_CHECKING:
    from tfmini.framework.graph import Graph

__all__ = ["get_default_graph", "reset_default_graph"]

T = TypeVar("T")


class SessionLike(Protocol):
    """What `eval` and `run` need of a session."""

    @property
    def graph(self) -> Graph: ...

    def run(self, fetches: Any, feed_dict: Any = None) -> Any: ...


class _Stacks(threading.local):
    def __init__(self) -> None:
        self.graphs: list[Graph] = []
        self.sessions: list[SessionLike] = []


stacks = _Stacks()
_global_graph: list[Graph] = []
_global_graph_lock = forks.guard(threading.RLock())


@contextmanager
def pushed(stack: list[T], item: T) -> Iterator[T]:
    stack.append(item)
    try:
        yield item
    finally:
        # Not always the top: an InteractiveSession may be closed inside a later block.
        del stack[max(i for i, entry in enumerate(stack) if entry is item)]


def get_default_graph() -> Graph:
    """The graph of this thread's innermost `as_default` block, or else the process's own."""
    if stacks.graphs:
        return stacks.graphs[-1]
    with _global_graph_lock:
        if not _global_graph:
            from tfmini.framework.graph import Graph

            _global_graph.append(Graph())
        return _global_graph[0]


def reset_default_graph() -> None:
    """Replaces the process's default graph with an empty one."""
    if stacks.graphs:
        raise AssertionError(
            "tf.reset_default_graph() has no effect inside a `with graph.as_default()` or "
            "`with tf.Session()` block; call it after the block, or make a new tf.Graph()"
        )
    with _global_graph_lock:
        _global_graph.clear()


def session_for(graph: Graph, session: SessionLike | None, name: str) -> SessionLike:
    """The session in which `eval` or `run` is to run the element called `name`."""
    session = session or next(reversed(stacks.sessions), None)
    if session is None:
        raise ValueError(
            f"there is no default session to run '{name}' in; "
            "pass session=, or do this inside `with tf.Session():`"
        )
    if session.graph is not graph:
        raise ValueError(f"'{name}' is not in this session's graph; pass the session that has it")
    return session
