"""The unary calls, made as TensorFlow's client and master make them."""

from concurrent.futures import ThreadPoolExecutor

import grpc
import numpy as np
import pytest

import tfmini as tf
from tests.support import oracle
from tests.support.cluster import wait_until
from tfmini_core.proto import master_pb2, worker_pb2
from tfmini_core.wire import codec
from tfmini_worker.transport import unary

WORKER, PS = (f"/job:{job}/replica:0/task:0/device:CPU:0" for job in ("worker", "ps"))


class Caller:
    """`caller.RunStep(fetch=[...])` makes that unary call."""

    def __init__(self, address, module, service):
        self._address, self._module, self._service = address, module, service

    def __getattr__(self, method):
        def call(**fields):
            request = getattr(self._module, f"{method}Request")(**fields)
            with grpc.insecure_channel(
                str(self._address), [("grpc.enable_http_proxy", 0)]
            ) as channel:
                send = channel.unary_unary(f"/tensorflow.{self._service}/{method}")
                answer = send(request.SerializeToString(), timeout=60)
            return getattr(self._module, f"{method}Response").FromString(answer)

        return call


def code_of(call, **fields):
    with pytest.raises(grpc.RpcError) as caught:
        call(**fields)
    return caught.value.code().name


def named(name, value):
    return master_pb2.NamedTensorProto(name=name, tensor=codec.encode_tensor(np.asarray(value)))


def test_the_master_service(start_servers):
    cluster = start_servers(worker=1, ps=1)
    master = Caller(cluster.address("worker"), master_pb2, "MasterService")
    x = tf.placeholder(tf.int64, [], name="x")
    with tf.device(PS):
        count = tf.Variable(np.int64(0), name="count")
    tf.assign_add(count, x, name="step")
    graph_def = tf.get_default_graph().as_graph_def()
    first, rest = (
        type(graph_def)(node=nodes) for nodes in (graph_def.node[:1], graph_def.node[1:])
    )

    session = {"session_handle": master.CreateSession(graph_def=first).session_handle}
    assert master.ExtendSession(**session, graph_def=rest).new_graph_version == 1
    assert code_of(master.ExtendSession, **session) == "ABORTED"
    again = {"graph_def": first, "current_graph_version": 1}
    assert code_of(master.ExtendSession, **session, **again) == "INVALID_ARGUMENT"
    devices = master.ListDevices(**session)
    assert [d.name for d in (*devices.local_device, *devices.remote_device)] == [WORKER, PS]

    step = {**session, "feed": [named("x:0", 2)], "fetch": ["step"]}
    failed = master.RunStep(**step, store_errors_in_response_body=True)
    assert failed.status_code == tf.errors.FAILED_PRECONDITION
    assert "'count'" in failed.status_error_message
    master.RunStep(**session, target=["count/Assign"])
    assert list(master.RunStep(**step, request_id=-5).tensor) == [named("step", 2)]
    assert code_of(master.RunStep, **step, request_id=-5) == "ABORTED"
    assert list(master.RunStep(**step).tensor) == [named("step", 4)]
    assert code_of(master.RunStep, **{**step, "feed": [named("x:0", 2.0)]}) == "INVALID_ARGUMENT"
    assert code_of(master.RunStep, **session, fetch=["step:0"]) == "INVALID_ARGUMENT"
    assert code_of(master.RunStep, **session, fetch=["é" * 20_000]) == "NOT_FOUND"

    master.CloseSession(**session)
    assert code_of(master.RunStep, **step) == "ABORTED"
    assert not len(cluster.task("worker").rpc.leases)
    assert cluster.task("ps").local.holdings() == (1, 8)
    master.Reset()
    assert cluster.task("ps").local.holdings() == (0, 0)


def edge(graph_def, op, tensor, sender, receiver, source=None, with_client=False):
    node = graph_def.node.add(name=f"{op[1:]}_{tensor}", op=op, input=[source] if source else [])
    node.attr["T" if op == "_Send" else "tensor_type"].type = tf.int64.as_datatype_enum
    node.attr["client_terminated"].b = with_client
    for name, value in {
        "tensor_name": tensor,
        "send_device": sender,
        "recv_device": receiver,
    }.items():
        node.attr[name].s = value.encode()
    return f"{sender};00ff;{receiver};{tensor};0:0"


def register_negation(task):
    """Gives the handle of a part that sends -x from the ps, and the key of x."""
    part = tf.GraphDef()
    feed = edge(part, "_Recv", "x", PS, PS, with_client=True)
    part.node.add(name="negated", op="Neg", input=["Recv_x"]).attr["T"].type = 9
    edge(part, "_Send", "y", PS, WORKER, "negated")
    return task.RegisterGraph(graph_def=part).graph_handle, feed


@pytest.mark.parametrize("ending", ["CleanupGraph", "CleanupAll", "its lease"])
def test_what_nobody_asks_for_is_freed_by(ending, start_servers, monkeypatch):
    cluster = start_servers(worker=1, ps=1)
    ps, task = Caller(cluster.address("ps"), worker_pb2, "WorkerService"), cluster.task("ps")
    handle, feed = register_negation(ps)
    if ending == "its lease":
        monkeypatch.setattr(unary, "STEP_LEASE_SECONDS", 0.01)
    ps.RunGraph(graph_handle=handle, send=[named(feed, 1)])  # as step 0, which is not special here
    if ending != "its lease":
        assert len(task.local.rendezvous) == 1
        ps.CleanupAll() if ending == "CleanupAll" else ps.CleanupGraph()
    wait_until(lambda: not len(task.local.rendezvous))


def test_a_part_that_fails_fails_its_consumers_on_other_tasks(start_servers):
    cluster = start_servers(worker=1, ps=1)
    worker, ps = (
        Caller(cluster.address(job), worker_pb2, "WorkerService") for job in ("worker", "ps")
    )
    producer, consumer = tf.GraphDef(), tf.GraphDef()
    feed = edge(producer, "_Recv", "x", PS, PS, with_client=True)
    producer.node.add(name="ratio", op="FloorDiv", input=["Recv_x"] * 2).attr["T"].type = 9
    crossing = edge(producer, "_Send", "y", PS, WORKER, "ratio")
    edge(consumer, "_Recv", "y", PS, WORKER)
    fetch = edge(consumer, "_Send", "z", WORKER, WORKER, "Recv_y", with_client=True)
    made = ps.RegisterGraph(graph_def=producer).graph_handle
    used = worker.RegisterGraph(graph_def=consumer).graph_handle

    with ThreadPoolExecutor() as pool:
        early = pool.submit(
            code_of, worker.RunGraph, graph_handle=used, step_id=1, recv_key=[fetch]
        )
        wait_until(lambda: len(cluster.task("ps").local.rendezvous))
        failed = code_of(ps.RunGraph, graph_handle=made, step_id=1, send=[named(feed, 0)])
        late = code_of(ps.RecvTensor, step_id=1, rendezvous_key=crossing)
        assert failed == early.result() == late == "INVALID_ARGUMENT"


def test_the_worker_service(start_servers):
    cluster = start_servers(worker=1, ps=1)
    worker, ps = (
        Caller(cluster.address(job), worker_pb2, "WorkerService") for job in ("worker", "ps")
    )
    (device,) = ps.GetStatus().device_attributes
    assert (device.name, device.incarnation) == (PS, cluster.task("ps").local.incarnation)

    producer, consumer = tf.GraphDef(), tf.GraphDef()
    feed = edge(producer, "_Recv", "x", PS, PS, with_client=True)
    producer.node.add(name="negated", op="Neg", input=["Recv_x"]).attr["T"].type = 9
    crossing = edge(producer, "_Send", "y", PS, WORKER, "negated")
    edge(consumer, "_Recv", "y", PS, WORKER)
    fetch = edge(consumer, "_Send", "z", WORKER, WORKER, "Recv_y", with_client=True)
    ps.CreateWorkerSession(session_handle="s")
    made = ps.RegisterGraph(
        session_handle="s", graph_def=producer, create_worker_session_called=True
    )
    used = worker.RegisterGraph(graph_def=consumer)

    ps.RunGraph(graph_handle=made.graph_handle, step_id=-1, send=[named(feed, [1, 2])])
    ran = worker.RunGraph(graph_handle=used.graph_handle, step_id=-1, recv_key=[fetch])
    assert list(ran.recv) == [named(fetch, [-1, -2])]

    with ThreadPoolExecutor() as pool:  # a consumer may ask before the producer has begun
        early = pool.submit(ps.RecvTensor, step_id=2, rendezvous_key=crossing)
        ps.RunGraph(graph_handle=made.graph_handle, step_id=2, send=[named(feed, 3)])
        assert codec.decode_tensor(early.result().tensor) == -3
        never = pool.submit(code_of, ps.RecvTensor, step_id=3, rendezvous_key=crossing)
        wait_until(lambda: ps.CleanupGraph(step_id=3) is not None and never.done())
        assert never.result() == "ABORTED"

    run = {"graph_handle": made.graph_handle, "step_id": 4}
    assert code_of(ps.RunGraph, **run) == "INVALID_ARGUMENT"
    assert code_of(ps.RunGraph, **run, send=[named(feed, 1.0)]) == "INVALID_ARGUMENT"
    assert code_of(ps.RecvTensor, rendezvous_key="y") == "INVALID_ARGUMENT"
    ps.DeregisterGraph(session_handle="s", graph_handle=made.graph_handle)
    assert code_of(ps.RunGraph, **run, send=[named(feed, 1)]) == "ABORTED"
    ps.DeleteWorkerSession(session_handle="s")
    worker.CleanupAll()
    assert not cluster.task("ps").local.sessions
    assert not cluster.task("worker").local.sessions


def test_tensorflows_own_client_trains_through_a_cluster(start_cluster):
    cluster, real = start_cluster(worker=1, ps=1), oracle.tensorflow()
    with real.Graph().as_default(), real.Session(cluster.target()) as session:
        x = real.placeholder(real.float32, [None])
        with real.device("/job:ps"):
            weight = real.Variable(0.0)
        loss = real.reduce_mean(real.square(x * weight - 3 * x))
        with pytest.raises(real.errors.FailedPreconditionError, match="uninitialized"):
            session.run(weight)
        step = real.train.GradientDescentOptimizer(0.1).minimize(loss)
        session.run(weight.initializer)
        for _ in range(20):
            session.run(step, {x: [1, 2]})
        assert session.run(weight) == pytest.approx(3, abs=1e-4)
        assert [device.name for device in session.list_devices()] == [WORKER, PS]
