"""The master service: sessions, and the plans that each has made."""

from __future__ import annotations

import os
import threading
from collections.abc import Sequence

from tfmini_core.devices import parse_device
from tfmini_core.dtypes import Array
from tfmini_core.errors import AbortedError, InvalidArgumentError
from tfmini_core.ir import Node
from tfmini_core.services import Call, Cluster, SessionOptions, Signature, TaskStatus
from tfmini_master.dispatch import Plan, RegisteredPart
from tfmini_master.passes.fold import Evaluate
from tfmini_master.planner import Planner


class Master:
    def __init__(self, cluster: Cluster, task: str | None, evaluate: Evaluate) -> None:
        """`task` is the worker that shares this process, if there is one."""
        self._cluster = cluster
        self._task = task
        self._evaluate = evaluate
        self._sessions: dict[str, _Session] = {}

    def create_session(self, nodes: Sequence[Node], options: SessionOptions, call: Call) -> str:
        tasks = self._tasks(options.device_filters)
        session = _Session(self._cluster, tasks, options, self._evaluate)
        session.planner.extend(nodes)
        self._sessions[session.handle] = session
        return session.handle

    def extend_session(self, session: str, nodes: Sequence[Node], version: int, call: Call) -> int:
        return self._find(session).extend(nodes, version)

    def run_step(
        self, session: str, signature: Signature, feeds: Sequence[Array], call: Call
    ) -> list[Array]:
        state = self._sessions.get(session) or self._find(session)
        timeout = call.timeout or state.options.timeout
        if timeout is None:
            return state.run(signature, feeds, call)
        with call.cancellation.child(timeout) as cancellation:
            return state.run(signature, feeds, Call(cancellation, report=call.report))

    def list_devices(self, session: str, call: Call) -> list[TaskStatus]:
        state = self._find(session)
        with call.cancellation.child(call.timeout or state.options.timeout) as cancellation:
            found = [self._cluster.worker(t).get_status(Call(cancellation)) for t in state.tasks]
        return [status._replace(devices=state.devices_of(status.task)) for status in found]

    def close_session(self, session: str) -> None:
        state = self._sessions.pop(session, None)
        if state is not None:
            state.close()

    def reset(self, containers: Sequence[str], device_filters: Sequence[str], call: Call) -> None:
        for session in list(self._sessions):
            self.close_session(session)
        with call.cancellation.child(call.timeout) as cancellation:
            for task in self._tasks(device_filters):
                self._cluster.worker(task).cleanup_all(containers, Call(cancellation))

    def _tasks(self, filters: Sequence[str]) -> list[str]:
        """In the order in which they are offered to a node that names no task."""
        try:
            wanted = [parse_device(each) for each in filters]
        except ValueError as error:
            raise InvalidArgumentError.of(f"in device_filters, {error}") from None
        tasks = [
            task
            for task in self._cluster.tasks()
            if task == self._task or not wanted or any(w.agrees_with(parse_device(task)) for w in wanted)
        ]
        return sorted(tasks, key=lambda task: (task != self._task, parse_device(task).job == "ps"))

    def _find(self, session: str) -> _Session:
        if session not in self._sessions:
            raise AbortedError.of(
                f"the master has no session {session}: it was closed, reset or restarted",
                "open a new session",
            )
        return self._sessions[session]


class _Session:
    def __init__(
        self, cluster: Cluster, tasks: list[str], options: SessionOptions, evaluate: Evaluate
    ) -> None:
        self.handle = os.urandom(8).hex()
        self.tasks = tasks
        self.options = options
        devices = [device for task in tasks for device in self.devices_of(task)]
        self.planner = Planner(devices, options, evaluate)
        self._cluster = cluster
        self._version = 0
        self._lock = threading.Lock()
        self._plans: dict[Signature, Plan] = {}
        self._joined: set[str] = set()

    def devices_of(self, task: str) -> tuple[str, ...]:
        return tuple(f"{task}/device:CPU:{index}" for index in range(self.options.cpu_devices))

    def extend(self, nodes: Sequence[Node], version: int) -> int:
        with self._lock:
            if version != self._version:
                raise AbortedError.of(f"the graph has version {self._version}, not {version}")
            self.planner.extend(nodes)
            self._version += 1
            return self._version

    def run(self, signature: Signature, feeds: Sequence[Array], call: Call) -> list[Array]:
        plan = self._plans.get(signature) or self._prepare(signature, call)
        if call.report is not None and call.report.want_partitions:
            call.report.partitions += [each.part.graph for each in plan.parts]
        return plan.run(feeds, call)

    def _prepare(self, signature: Signature, call: Call) -> Plan:
        with self._lock:
            parts = self.planner.plan(signature)
        # Outside the lock, since this waits for any task that is not up yet.
        registered = []
        for task in sorted(parts, key=self.tasks.index):
            worker = self._cluster.worker(task)
            if task not in self._joined:
                worker.get_status(call)
                worker.create_worker_session(self.handle, self.options, call)
                self._joined.add(task)
            handle = worker.register_graph(self.handle, parts[task].graph, call)
            registered.append(RegisteredPart(task, worker, handle, parts[task]))
        made = Plan(registered, len(signature.feeds), len(signature.fetches))
        plan = self._plans.setdefault(signature, made)
        if plan is not made:  # another thread was quicker
            for each in registered:
                each.worker.deregister_graph(self.handle, each.handle)
        return plan

    def close(self) -> None:
        for task in list(self._joined):
            self._cluster.worker(task).delete_worker_session(self.handle)
