"""Kernels of the barrier between rounds, whose ops the master's `barrier` pass makes."""

from __future__ import annotations

from collections.abc import Sequence
from concurrent.futures import Future
from typing import Any

import numpy as np

from tfmini_core.dtypes import Array
from tfmini_core.errors import InvalidArgumentError
from tfmini_core.graph.devices import parse_device
from tfmini_ps.barrier import Barrier
from tfmini_ps.monitor import Monitor
from tfmini_worker.registry import kernel
from tfmini_worker.state.environment import Environment

_TRAINING_JOBS = ("chief", "worker")


class SharedBarrier(Monitor[Barrier]):
    """A class of its own, by which the task's resources tell it from an accumulator."""


def _checked(handle: Any) -> SharedBarrier:
    if not isinstance(handle, SharedBarrier):
        raise InvalidArgumentError.of(f"expected a barrier, but got a {type(handle).__name__}")
    return handle


def _replicas_in(cluster: Sequence[str], count: int) -> list[str]:
    """The tasks that train, if there is one for each replica."""
    tasks = [parse_device(task) for task in cluster]
    names = [str(each._replace(replica=None)) for each in tasks if each.job in _TRAINING_JOBS]
    return names if len(names) == count else []


@kernel("_Barrier")
def find_barrier(
    *, container: str, shared_name: str, needed: int, replicas: int, env: Environment
) -> SharedBarrier:
    sizes = needed, replicas
    if min(sizes) < 1:
        raise ValueError(f"a round needs at least one gradient and one replica, not {sizes}")

    def create() -> SharedBarrier:
        return SharedBarrier(shared_name, Barrier(*sizes, _replicas_in(env.cluster, replicas)))

    found = env.shared.get(shared_name, SharedBarrier, create, container)
    if (held := (found.state.needed, found.state.replicas)) != sizes:
        raise InvalidArgumentError.of(
            f"another worker has (replicas_to_aggregate, total_num_replicas) = {held}, not {sizes}",
            "give every worker the same numbers, and restart the ps when they change",
        )
    return found


@kernel("_BarrierReport")
def report(handle: Any, step: Array, *, replica: str) -> None:
    with _checked(handle).changing() as barrier:
        barrier.report(replica, int(step))


@kernel("_BarrierNextStep")
def next_step(handle: Any, *, replica: str) -> Future[Array]:
    shared = _checked(handle)
    barrier = shared.state

    def go_on() -> Array:
        if barrier.next_step(replica) is None:
            barrier.init_tokens -= 1
        return np.array(barrier.step, np.int64)

    return shared.when(
        lambda: barrier.next_step(replica) is not None or barrier.init_tokens > 0,
        go_on,
        barrier.describe,
    )


@kernel("_BarrierDepart")
def depart(handle: Any, *, replica: str) -> Array:
    with _checked(handle).changing() as barrier:
        barrier.depart(replica)
        return np.array(barrier.count, np.int32)


@kernel("_BarrierQuorum")
def quorum(handle: Any) -> Future[Array]:
    shared = _checked(handle)
    barrier = shared.state
    return shared.when(
        barrier.has_quorum,
        lambda: np.full(barrier.needed, barrier.step, np.int64),
        barrier.describe,
    )


@kernel("_BarrierFinishRound")
def finish_round(handle: Any, steps: Array) -> None:
    """`steps` has the new global step, once for each token that TensorFlow would hand out."""
    with _checked(handle).changing() as barrier:
        barrier.finish_round(int(steps.max()))


@kernel("_BarrierInitTokens")
def grant_init_tokens(handle: Any, steps: Array) -> None:
    with _checked(handle).changing() as barrier:
        barrier.init_tokens = steps.size


@kernel("_BarrierAdvance")
def advance(handle: Any, step: Array) -> None:
    with _checked(handle).changing() as barrier:
        barrier.advance(int(step))


@kernel("_BarrierReset")
def reset(handle: Any, step: Array) -> None:
    with _checked(handle).changing() as barrier:
        barrier.reset(int(step))


@kernel("_BarrierCount")
def count(handle: Any) -> Array:
    with _checked(handle).changing() as barrier:
        barrier.check_has_not_ended()
        return np.array(barrier.count, np.int32)


@kernel("_BarrierDescribe")
def describe(handle: Any) -> Array:
    with _checked(handle).changing() as barrier:
        return np.array(barrier.describe().encode(), object)


@kernel("_BarrierEnd")
def end(handle: Any) -> None:
    with _checked(handle).changing() as barrier:
        barrier.end()
