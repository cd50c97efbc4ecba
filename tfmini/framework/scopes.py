"""The `with` blocks of the default graph."""

from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager
from typing import Any

from tfmini.framework.build import graph_of
from tfmini.framework.defaults import get_default_graph
from tfmini.framework.graph import DeviceChoice

__all__ = [
    "colocate_with",
    "container",
    "control_dependencies",
    "device",
    "init_scope",
    "name_scope",
]


@contextmanager
def name_scope(
    name: str | None, default_name: str | None = None, values: Iterable[Any] | None = None
) -> Iterator[str]:
    """Prefixes the names of new ops, in the graph that `values` belong to."""
    graph = graph_of(values or ())
    with graph.as_default(), graph.name_scope(default_name if name is None else name) as scope:
        yield scope


def device(device_name_or_function: DeviceChoice) -> AbstractContextManager[None]:
    """Places new ops on a device, which may be named in part or chosen by a function of the op."""
    return get_default_graph().device(device_name_or_function)


def colocate_with(op: Any, ignore_existing: bool = False) -> AbstractContextManager[None]:
    """Places new ops wherever `op` goes."""
    return graph_of([op]).colocate_with(op, ignore_existing)


def control_dependencies(control_inputs: Iterable[Any] | None) -> AbstractContextManager[None]:
    """Makes new ops wait for these. None sets the outer blocks aside."""
    return get_default_graph().control_dependencies(control_inputs)


def container(container_name: str) -> AbstractContextManager[str]:
    """Keeps new variables and queues in a container, which `Session.reset` can clear alone."""
    return get_default_graph().container(container_name)


def init_scope() -> AbstractContextManager[None]:
    """Builds ops outside any branch, loop or control dependency, as a variable's must be."""
    return control_dependencies(None)
