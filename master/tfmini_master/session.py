"""One client's session: its graph, its plans, and what it knows of the tasks that it uses."""

from __future__ import annotations

import os
import threading
import weakref
from collections.abc import Sequence

from tfmini_core import limits
from tfmini_core.cancellation import Cancellation
from tfmini_core.dtypes import Array
from tfmini_core.errors import AbortedError, InvalidArgumentError, OpError
from tfmini_core.ir import Node
from tfmini_core.services import Call, Cluster, SessionOptions, Signature, Stage, TaskStatus
from tfmini_master.dispatch import Plan, RegisteredPart
from tfmini_master.passes.fold import Evaluate
from tfmini_master.planner import Planner


class MasterSession:
    def __init__(
        self,
        cluster: Cluster,
        tasks: list[str],
        home: str | None,
        options: SessionOptions,
        evaluate: Evaluate,
    ) -> None:
        """`tasks` come in order of preference, and `home` is the one in this process."""
        self.handle = os.urandom(8).hex()
        self.tasks = tasks
        self.options = options
        devices = [device for task in tasks for device in self.devices_of(task)]
        self.planner = Planner(devices, options, evaluate)
        self._cluster = cluster
        self._home = home
        self._version = 0
        self._lock = threading.Lock()
        self._plans: dict[Signature, Plan] = {}
        self._joined: dict[str, TaskStatus] = {}  # each task, as it was when we first used it
        self._touched: set[str] = set()  # those too whose joining was cut short
        self._running: list[Cancellation] = []
        self._closed: OpError | None = None

    def devices_of(self, task: str) -> tuple[str, ...]:
        return tuple(f"{task}/device:CPU:{index}" for index in range(self.options.cpu_devices))

    def extend(self, nodes: Sequence[Node], version: int) -> int:
        with self._lock:
            if version != self._version:
                raise AbortedError.of(f"the graph has version {self._version}, not {version}")
            self.planner.extend(nodes)
            self._version += 1
            return self._version

    def check_feeds(self, signature: Signature, feeds: Sequence[Array]) -> None:
        for ref, value in zip(signature.feeds, feeds):
            node = self.planner.nodes.get(ref.node)
            dtypes = () if node is None else node.dtypes[ref.port :]
            if node is not None and dtypes and dtypes[0].numpy != value.dtype:
                cause = f"'{ref}' is {dtypes[0].base_dtype.name}, but was fed {value.dtype}"
                raise InvalidArgumentError.at(node, cause, "convert the value")

    def run(self, signature: Signature, feeds: Sequence[Array], call: Call) -> list[Array]:
        self._running.append(call.cancellation)
        try:
            plan = self._plans.get(signature) or self._prepare(signature, call)
            plan.used_lately = True
            for each in plan.away:
                self._recognise(each.task, each.worker.get_status(call, patient=False))
            if call.report is not None and call.report.want_partitions:
                call.report.partitions += [each.part.graph for each in plan.parts]
                call.report.passes += plan.passes
            return plan.run(feeds, call)
        finally:
            self._running.remove(call.cancellation)

    def preview(self, signature: Signature) -> list[Stage]:
        with self._lock:
            return self.planner.preview(signature)

    def rejoin(self) -> None:
        with self._lock:
            self._joined.clear()
            while self._plans:
                self._retire(self._plans.popitem()[1])

    def close(self, cause: OpError) -> None:
        self._closed = cause
        self._plans.clear()
        for cancellation in list(self._running):
            cancellation.cancel(cause)
        for task in list(self._touched):
            self._cluster.worker(task).delete_worker_session(self.handle)

    def _prepare(self, signature: Signature, call: Call) -> Plan:
        sizes: list[tuple[str, int]] = []
        with self._lock:
            parts = self.planner.plan(
                signature, lambda at, graph: sizes.append((at, len(graph.nodes)))
            )
        # Outside the lock, since this waits for any task that is not up yet.
        tasks = sorted(parts, key=self.tasks.index)
        joined = [self._join(task, call) for task in tasks]
        registered: list[RegisteredPart] = []
        made = None
        try:
            for task in tasks:
                worker = self._cluster.worker(task)
                handle = worker.register_graph(self.handle, parts[task].graph, call)
                registered.append(RegisteredPart(task, worker, handle, parts[task]))
            passes = [(stage, size) for stage, size in sizes if stage not in parts]
            made = Plan(registered, self._home, len(signature.feeds), passes)
            with self._lock:
                if joined != [self._joined.get(task) for task in tasks]:
                    raise AbortedError.of("a task restarted while the step was being set up")
                self._make_room()
                return self._plans.setdefault(signature, made)
        finally:
            if made is None or self._plans.get(signature) is not made:  # another may be quicker
                _deregister(self.handle, registered)

    def _make_room(self) -> None:
        """Drops the oldest plan that has not been used since it was last looked at here."""
        for _ in range(2 * len(self._plans)):
            if len(self._plans) < limits.PLANS.value:
                return
            signature, plan = next(iter(self._plans.items()))
            del self._plans[signature]
            if plan.used_lately:
                plan.used_lately = False
                self._plans[signature] = plan
            else:
                self._retire(plan)

    def _retire(self, plan: Plan) -> None:
        """Frees its parts, but not at once, since a step may be running it."""
        weakref.finalize(plan, _deregister, self.handle, plan.parts).atexit = False

    def _join(self, task: str, call: Call) -> TaskStatus:
        """A task that we have never seen may still be starting. One that we have seen has died."""
        worker = self._cluster.worker(task)
        status = worker.get_status(call, patient=task not in self._joined)
        if task in self._joined:
            self._recognise(task, status)
            return status
        self._touched.add(task)
        worker.create_worker_session(self.handle, self.options, call)
        self._joined[task] = status
        if self._closed is not None:
            worker.delete_worker_session(self.handle)
            raise self._closed.copy()
        return status

    def _recognise(self, task: str, status: TaskStatus) -> None:
        """Raises, once, if the task has lost what we gave it. The next step gives it all again."""
        known = self._joined.get(task)
        if status == known:
            return
        with self._lock:
            if self._joined.get(task) == known:
                self._joined.pop(task, None)
            stale = [s for s, plan in self._plans.items() if any(p.task == task for p in plan.away)]
            plans = [self._plans.pop(signature) for signature in stale]
        for each in (each for plan in plans for each in plan.parts if each.task != task):
            each.worker.deregister_graph(self.handle, each.handle)
        if known is not None and known.incarnation == status.incarnation:
            raise AbortedError.of(
                f"{task} was out of touch for so long that it freed this session's iterators and "
                "random state; its variables are intact",
                "run the step again, or raise TFMINI_LEASE_SECONDS",
            )
        raise AbortedError.of(
            f"{task} has restarted, and so has lost its variables",
            "restore a checkpoint or run the initializers, and carry on",
        )


def _deregister(session: str, parts: Sequence[RegisteredPart]) -> None:
    for each in parts:
        each.worker.deregister_graph(session, each.handle)
