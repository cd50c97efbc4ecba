"""Steps as TensorFlow's own master drives them, with unary calls.

Feeds and fetches are named by rendezvous keys. A value stays with the task that made it until its
consumer asks with RecvTensor, or until CleanupGraph. tfmini's own master uses none of this.
"""

from __future__ import annotations

import threading
from concurrent.futures import Future
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import grpc

from tfmini_core.cluster.addresses import Address
from tfmini_core.cluster.spec import Resolver
from tfmini_core.errors import AbortedError, InvalidArgumentError, UnimplementedError, as_op_error
from tfmini_core.graph.ir import Graph
from tfmini_core.graph.part_validation import check_part
from tfmini_core.proto import worker_pb2 as pb
from tfmini_core.proto.graph_pb2 import GraphDef, NodeDef
from tfmini_core.rpc.endpoints import Channel
from tfmini_core.rpc.messages import Inline, service_path
from tfmini_core.rpc.serving import Exchange
from tfmini_core.rpc.worker_stub import SERVICE
from tfmini_core.services.interfaces import Call
from tfmini_core.system import threads, timers
from tfmini_core.system.cancellation import Cancellation
from tfmini_core.wire import codec, graph_codec
from tfmini_worker.service.worker import Worker
from tfmini_worker.state.environment import DEAD

# How long a step's values wait for a CleanupGraph that a vanished master will never send.
UNCLEANED_SECONDS = 600.0

_EDGE_ATTRS = ("tensor_name", "send_device", "recv_device")


class _Edge(NamedTuple):
    """A rendezvous key, without the sender's incarnation: a step's id is enough to tell."""

    tensor_name: str
    send_device: str
    recv_device: str
    iteration: str = "0:0"

    def __str__(self) -> str:
        return f"{self.send_device};0;{self.recv_device};{self.tensor_name};{self.iteration}"

    @classmethod
    def parse(cls, key: str) -> _Edge:
        fields = key.split(";")
        if len(fields) != 5:
            raise InvalidArgumentError.of(
                f"{key!r} is not a rendezvous key",
                "write it as send_device;incarnation;recv_device;tensor_name;0:0",
            )
        return cls(fields[3], fields[0], fields[2], fields[4])


@dataclass
class _Part:
    session: str
    feeds: list[_Edge] = field(default_factory=list)
    fetches: list[_Edge] = field(default_factory=list)
    edges: list[_Edge] = field(default_factory=list)  # between tasks, by message number


@dataclass
class _Step:
    values: dict[_Edge, Future[Any]] = field(default_factory=dict)
    ended: Cancellation = field(default_factory=Cancellation)
    users: int = 0
    expiry: timers.Timer | None = None

    def value(self, edge: _Edge) -> Future[Any]:
        return self.values.setdefault(edge, Future())


class UnarySteps:
    def __init__(self, worker: Worker, resolver: Resolver) -> None:
        self._worker = worker
        self._resolver = resolver
        self._lock = threading.Lock()
        self._parts: dict[str, _Part] = {}
        self.steps: dict[int, _Step] = {}

    def register(self, request: pb.RegisterGraphRequest, call: Call) -> str:
        part = _Part(request.session_handle)
        handle = self._worker.register_graph(part.session, _read(request.graph_def, part), call)
        self._parts[handle] = part
        return handle

    def deregister(self, handle: str) -> None:
        self._parts.pop(handle, None)

    def forget_session(self, session: str) -> None:
        for handle, part in list(self._parts.items()):
            if part.session == session:
                self.deregister(handle)

    def clear(self) -> None:
        self._parts.clear()
        for step_id in list(self.steps):
            self._clean_up(step_id)

    def run_graph(self, request: pb.RunGraphRequest, exchange: Exchange) -> pb.RunGraphResponse:
        if request.is_partial:
            raise UnimplementedError.of("partial runs are not supported")
        part = self._parts.get(request.graph_handle)
        if part is None:
            raise AbortedError.of(f"{self._worker.task} has no graph {request.graph_handle!r}")
        fed = {
            _Edge.parse(each.name): exchange.tensors.decode(each.tensor) for each in request.send
        }
        wanted = {key: _Edge.parse(key) for key in request.recv_key}
        for edge in {*part.feeds}.symmetric_difference(fed) | (
            {*wanted.values()} - {*part.fetches}
        ):
            raise InvalidArgumentError.of(f"the request and the graph disagree about '{edge}'")
        args = self._worker.check_args(request.graph_handle, [fed[edge] for edge in part.feeds])
        step = self._enter(request.step_id)
        try:
            with step.ended.child() as cancellation:
                exchange.call.cancellation.listen(cancellation.cancel)
                mailbox = _PullMailbox(part, request.step_id, step, self._resolver, cancellation)
                call = Call(cancellation)
                results = self._worker.run_with(request.graph_handle, args, mailbox, call)
        except Exception as error:
            step.ended.cancel(as_op_error(error).copy())  # so that no consumer waits in vain
            raise
        finally:
            self._leave(request.step_id, step)
        response = pb.RunGraphResponse()
        for key, edge in wanted.items():
            codec.encode_tensor(
                results[part.fetches.index(edge)], response.recv.add(name=key).tensor
            )
        return response

    def recv_tensor(
        self, request: pb.RecvTensorRequest, exchange: Exchange
    ) -> pb.RecvTensorResponse:
        edge = _Edge.parse(request.rendezvous_key)
        step = self._enter(request.step_id)
        try:
            with step.ended.child() as cancellation:
                exchange.call.cancellation.listen(cancellation.cancel)
                value = cancellation.wait(step.value(edge), f"this task to make '{edge}'")
        finally:
            self._leave(request.step_id, step)
        if value is DEAD:
            return pb.RecvTensorResponse(is_dead=True)
        return pb.RecvTensorResponse(tensor=codec.encode_tensor(value))

    def cleanup_graph(
        self, request: pb.CleanupGraphRequest, _: Exchange
    ) -> pb.CleanupGraphResponse:
        self._clean_up(request.step_id)
        return pb.CleanupGraphResponse()

    def _enter(self, step_id: int) -> _Step:
        with self._lock:
            step = self.steps.setdefault(step_id, _Step())
            step.users += 1
            if step.expiry is not None:
                step.expiry.cancel()
            return step

    def _leave(self, step_id: int, step: _Step) -> None:
        with self._lock:
            step.users -= 1
            if not step.users and self.steps.get(step_id) is step:
                step.expiry = timers.call_later(UNCLEANED_SECONDS, lambda: self._clean_up(step_id))

    def _clean_up(self, step_id: int) -> None:
        with self._lock:
            step = self.steps.pop(step_id, None)
        if step is not None:
            if step.expiry is not None:
                step.expiry.cancel()
            step.ended.cancel(AbortedError.of(f"step {step_id} was cleaned up"))


class _PullMailbox(NamedTuple):
    part: _Part
    step_id: int
    step: _Step
    resolver: Resolver
    cancellation: Cancellation

    def send(self, task: str, key: str, values: list[Any]) -> None:
        self.step.value(self._edge(key)).set_result(values[0])

    def receive(self, task: str, key: str) -> Future[list[Any]]:
        return threads.submit(self._pull, self.resolver.address(task), self._edge(key))

    def _edge(self, key: str) -> _Edge:
        message, _, iteration = key.partition(":")
        return self.part.edges[int(message)]._replace(iteration=f"0:{iteration or 0}")

    def _pull(self, address: Address, edge: _Edge) -> list[Any]:
        request = pb.RecvTensorRequest(step_id=self.step_id, rendezvous_key=str(edge))
        with Channel(address, is_between_tasks=True) as channel:
            asked = channel.start(
                f"/{service_path(SERVICE)}/RecvTensor", request.SerializeToString()
            )
            self.cancellation.listen(lambda _: asked.cancel())
            try:
                response = pb.RecvTensorResponse.FromString(asked.result())
            except grpc.RpcError as error:
                raise channel.explain(error) from None
        return [DEAD if response.is_dead else Inline().decode(response.tensor)]


def _read(graph_def: GraphDef, part: _Part) -> Graph:
    """Turns TensorFlow's `_Send` and `_Recv` nodes into ours, and lists their keys in `part`."""
    for node in graph_def.node:
        if node.op in ("_Send", "_Recv"):
            _convert_edge(node, part)
    graph = graph_codec.decode_graph(graph_def, Inline().decode_constant)
    check_part(graph)
    return graph


def _convert_edge(node: NodeDef, part: _Part) -> None:
    names = {name: node.attr[name].s for name in _EDGE_ATTRS}
    edge = _Edge(*(name.decode(errors="replace") for name in names.values()))
    dtype = node.attr["tensor_type" if "tensor_type" in node.attr else "T"].type
    with_client = node.attr["client_terminated"].b
    node.ClearField("attr")
    node.attr["T"].type = dtype
    if with_client:
        listed = part.feeds if node.op == "_Recv" else part.fetches
        node.op = "_Arg" if node.op == "_Recv" else "_Retval"
        node.attr["index"].i = len(listed)
        listed.append(edge)
        return
    for name, value in names.items():
        node.attr[name].s = value
    node.attr["message"].i, node.attr["position"].i = len(part.edges), 0
    part.edges.append(edge)
