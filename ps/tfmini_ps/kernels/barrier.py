"""Kernels of the round barrier.

In the graph it is two queues of step numbers, one of reports and one of tokens, so that TensorFlow
can run the graph too. Each node's `_role` says what it means to the barrier.
"""

from __future__ import annotations

from collections.abc import Sequence
from concurrent.futures import Future
from typing import Any

import numpy as np

from tfmini_core.dtypes import Array
from tfmini_core.errors import InvalidArgumentError
from tfmini_core.graph.devices import parse_device
from tfmini_core.graph.ir import Node
from tfmini_ps.barrier import Barrier
from tfmini_ps.monitor import Monitor
from tfmini_worker.registry import role_kernel
from tfmini_worker.state.environment import Environment

_TRAINING_JOBS = ("chief", "worker")


class SharedBarrier(Monitor[Barrier]):
    """A class of its own, by which the task's resources tell it from an accumulator."""


def _checked(handle: Any) -> SharedBarrier:
    if not isinstance(handle, SharedBarrier):
        raise InvalidArgumentError.of(f"expected a barrier, but got a {type(handle).__name__}")
    return handle


def _replica(node: Node) -> str:
    return str(node.attrs.get("_replica", ""))


def _replicas_in(cluster: Sequence[str], count: int) -> list[str]:
    """The tasks that train, if there is one for each replica."""
    tasks = [parse_device(task) for task in cluster]
    names = [str(each._replace(replica=None)) for each in tasks if each.job in _TRAINING_JOBS]
    return names if len(names) == count else []


def _done() -> Future[None]:
    future: Future[None] = Future()
    future.set_result(None)
    return future


@role_kernel("FIFOQueueV2", "barrier")
def find_barrier(*, node: Node, env: Environment) -> SharedBarrier:
    name = str(node.attrs.get("_barrier"))
    sizes = int(node.attrs.get("_needed", 0)), int(node.attrs.get("_replicas", 0))
    if min(sizes) < 1:
        raise ValueError(f"a round needs at least one gradient and one replica, not {sizes}")

    def create() -> SharedBarrier:
        return SharedBarrier(name, Barrier(*sizes, _replicas_in(env.cluster, sizes[1])))

    found = env.shared.get(name, SharedBarrier, create, node.attrs["container"])
    if (held := (found.state.needed, found.state.replicas)) != sizes:
        raise InvalidArgumentError.of(
            f"another worker has (replicas_to_aggregate, total_num_replicas) = {held}, not {sizes}",
            "give every worker the same numbers, and restart the ps when they change",
        )
    return found


@role_kernel("QueueEnqueueV2", "report")
def report(handle: Any, step: list[Array], *, node: Node) -> Future[None]:
    with _checked(handle).changing() as barrier:
        barrier.report(_replica(node), step[0].item())
    return _done()


@role_kernel("QueueDequeueV2", "next_step")
def next_step(handle: Any, *, node: Node) -> Future[list[Array]]:
    shared, replica = _checked(handle), _replica(node)
    barrier = shared.state

    def go_on() -> list[Array]:
        barrier.head_starts -= barrier.next_step(replica) is None
        return [np.array(barrier.step, np.int64)]

    return shared.when(
        lambda: barrier.next_step(replica) is not None or barrier.head_starts > 0,
        go_on,
        barrier.describe,
    )


@role_kernel("QueueDequeueManyV2", "quorum")
def quorum(handle: Any, _: Array) -> Future[list[Array]]:
    shared = _checked(handle)
    barrier = shared.state
    return shared.when(
        barrier.has_quorum,
        lambda: [np.full(barrier.needed, barrier.step, np.int64)],
        barrier.describe,
    )


@role_kernel("QueueEnqueueManyV2", "finish_round")
def finish_round(handle: Any, steps: list[Array]) -> Future[None]:
    with _checked(handle).changing() as barrier:
        barrier.finish_round(int(steps[0].max()))
    return _done()


@role_kernel("QueueEnqueueV2", "advance")
def advance(handle: Any, step: list[Array]) -> Future[None]:
    with _checked(handle).changing() as barrier:
        barrier.advance(step[0].item())
    return _done()


@role_kernel("QueueEnqueueManyV2", "head_start")
def grant_head_starts(handle: Any, steps: list[Array]) -> Future[None]:
    with _checked(handle).changing() as barrier:
        barrier.head_starts = steps[0].size
    return _done()


@role_kernel("QueueEnqueueV2", "reset")
def reset(handle: Any, step: list[Array]) -> Future[None]:
    with _checked(handle).changing() as barrier:
        barrier.reset(step[0].item())
    return _done()


@role_kernel("QueueSizeV2", "count")
def count(handle: Any) -> Array:
    with _checked(handle).changing() as barrier:
        barrier.check_has_not_ended()
        return np.array(barrier.count, np.int32)


@role_kernel("QueueDequeueV2", "describe")
def describe(handle: Any) -> Future[list[Array]]:
    shared = _checked(handle)
    text = shared.state.describe
    return shared.when(lambda: True, lambda: [np.array(text().encode(), object)], text)


@role_kernel("QueueSizeV2", "depart")
def depart(handle: Any, *, node: Node) -> Array:
    with _checked(handle).changing() as barrier:
        barrier.depart(_replica(node))
        return np.array(barrier.count, np.int32)


@role_kernel("QueueCloseV2", "end")
def end(handle: Any) -> None:
    with _checked(handle).changing() as barrier:
        barrier.end()
