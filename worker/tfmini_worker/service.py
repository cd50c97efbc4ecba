"""The worker service: sessions, the parts registered in them, and running those."""

from __future__ import annotations

import os
from collections.abc import Sequence
from concurrent.futures import Future
from typing import Any, NamedTuple

from tfmini_core import settings
from tfmini_core.dtypes import Array
from tfmini_core.errors import AbortedError
from tfmini_core.ir import Graph
from tfmini_core.services import Call, Cluster, SessionOptions, TaskStatus
from tfmini_worker import threads
from tfmini_worker.environment import Environment, Resources, Step
from tfmini_worker.rendezvous import Rendezvous
from tfmini_worker.tiering import Runner, make_runner


class _Registered(NamedTuple):
    session: str
    run: Runner


class Worker:
    def __init__(self, task: str, cluster: Cluster) -> None:
        self.task = task
        self.incarnation = int.from_bytes(os.urandom(8)) >> 1
        self._cluster = cluster
        self._shared = Resources()
        self._rendezvous = Rendezvous()
        self._sessions: dict[str, Environment] = {}
        self._graphs: dict[str, _Registered] = {}

    def get_status(self, call: Call) -> TaskStatus:
        return TaskStatus(self.task, self.incarnation, (f"{self.task}/device:CPU:0",))

    def create_worker_session(self, session: str, options: SessionOptions, call: Call) -> None:
        shared = Resources() if options.isolate_session_state else self._shared
        env = Environment(self.task, options, shared, jit=settings.switch("TFMINI_JIT"))
        self._sessions.setdefault(session, env)

    def delete_worker_session(self, session: str) -> None:
        env = self._sessions.pop(session, None)
        for handle, graph in list(self._graphs.items()):
            if graph.session == session:
                self._graphs.pop(handle, None)
        if env is not None:
            env.private.clear()
            if env.shared is not self._shared:
                env.shared.clear()

    def register_graph(self, session: str, graph: Graph, call: Call) -> str:
        if session not in self._sessions:
            raise self._lost("session")
        handle = os.urandom(8).hex()
        self._graphs[handle] = _Registered(session, make_runner(graph, self._sessions[session]))
        return handle

    def deregister_graph(self, session: str, graph: str) -> None:
        self._graphs.pop(graph, None)

    def run_graph(self, graph: str, step_id: int, args: Sequence[Array], call: Call) -> list[Array]:
        registered = self._graphs.get(graph)
        if registered is None:
            raise self._lost("graph")
        mailbox = _Mailbox(self._rendezvous, self._cluster, step_id, call) if step_id else None
        return registered.run(args, Step(call.cancellation, call.report, mailbox))

    def start_graph(
        self, graph: str, step_id: int, args: Sequence[Array], call: Call
    ) -> Future[list[Array]]:
        return threads.submit(self.run_graph, graph, step_id, args, call)

    def recv_tensor(self, step_id: int, key: str, call: Call) -> Future[list[Any]]:
        return self._rendezvous.receive(step_id, key)

    def cleanup_graph(self, step_id: int) -> None:
        self._rendezvous.forget(step_id)

    def cleanup_all(self, containers: Sequence[str], call: Call) -> None:
        # Their parts hold on to the variables, and would go on with ones that nobody else sees.
        for session in list(self._sessions):
            self.delete_worker_session(session)
        self._shared.clear(containers or [""])

    def _lost(self, what: str) -> AbortedError:
        return AbortedError.of(
            f"{self.task} no longer has this {what}: it was closed, reset or restarted",
            "open a new session",
        )


class _Mailbox(NamedTuple):
    rendezvous: Rendezvous
    cluster: Cluster
    step_id: int
    call: Call

    def send(self, task: str, key: str, values: list[Any]) -> None:
        self.rendezvous.send(self.step_id, key, values)

    def receive(self, task: str, key: str) -> Future[list[Any]]:
        return self.cluster.worker(task).recv_tensor(self.step_id, key, self.call)
