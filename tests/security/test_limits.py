import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

import tfmini as tf
from tests.support.cluster import wait_until
from tests.support.runtime import open_session
from tfmini_core import dtypes
from tfmini_core.graph.ir import Graph, Node, Ref, argument
from tfmini_core.proto import master_pb2, worker_pb2
from tfmini_core.rpc.endpoints import Channel
from tfmini_core.system import limits
from tfmini_core.system.host import resident_bytes
from tfmini_core.wire import graph_codec

Exhausted = tf.errors.ResourceExhaustedError

GROWERS = {
    "fill": lambda n: tf.fill([n, n], 1.5),
    "tile": lambda n: tf.tile([[1.5]], [n, n]),
    "range": lambda n: tf.range(n * n),
    "random": lambda n: tf.random_uniform([n, n]),
    "pad": lambda n: tf.pad([[1.5]], [[0, n], [0, n]]),
    "one_hot": lambda n: tf.one_hot([0], n * n),
    "outer": lambda n: tf.ones([n, 1]) * tf.random_uniform([n]),
}


def create_session(servers, graph_def):
    request = master_pb2.CreateSessionRequest(graph_def=graph_def).SerializeToString()
    with Channel(servers.address("worker")) as channel:
        return channel.call("/tensorflow.MasterService/CreateSession", request, 60)


@pytest.mark.parametrize("jit", [False, True])
@pytest.mark.parametrize("grower", GROWERS)
def test_a_huge_output_is_refused_even_after_small_ones(using, grower, jit):
    using(TFMINI_MAX_TENSOR_BYTES="1M")
    n = tf.placeholder(tf.int32, [])
    total = tf.reduce_max(GROWERS[grower](n))
    with open_session(jit=jit) as session:
        session.run(total, {n: 3})
        with pytest.raises(Exhausted, match="TFMINI_MAX_TENSOR_BYTES"):
            session.run(total, {n: 1000})
        session.run(total, {n: 4})


@pytest.mark.parametrize("jit", [False, True])
def test_a_step_is_charged_for_what_it_holds_at_once(using, jit):
    using(TFMINI_MAX_STEP_BYTES="4M")
    chain = start = tf.random_uniform([1 << 18])
    for _ in range(20):
        chain = tf.sin(chain)
    with open_session(jit=jit) as session:
        session.run(chain)
        with pytest.raises(Exhausted, match="TFMINI_MAX_STEP_BYTES"):
            session.run([start + float(k) for k in range(1, 6)])


@pytest.mark.parametrize(
    ("values", "size", "copies", "setting"),
    [
        ([1], 1 << 50, 1, "TENSOR"),
        ([1, 2], 1 << 28, 1, "PADDING"),
        ([1, 2], 1 << 18, 99, "PADDING"),
    ],
)
def test_a_tiny_message_allocates_nothing(start_servers, using, values, size, copies, setting):
    using(TFMINI_MAX_PADDING_BYTES="4M")
    servers, graph_def = start_servers(worker=1), tf.GraphDef()
    for index in range(copies):
        node = graph_def.node.add(name=f"c{index}", op="Const")
        tensor = node.attr["value"].tensor
        node.attr["dtype"].type = tensor.dtype = tf.float32.as_datatype_enum
        tensor.tensor_shape.dim.add(size=size)
        tensor.float_val.extend(values)
    before = resident_bytes()
    with pytest.raises(Exhausted, match=f"TFMINI_MAX_{setting}_BYTES"):
        create_session(servers, graph_def)
    assert resident_bytes() - before < 50 << 20


@pytest.mark.parametrize("shared_memory", ["0", "1"])
def test_a_feed_over_the_limit_fails_only_its_own_step(start_servers, using, shared_memory):
    using(TFMINI_MAX_TENSOR_BYTES="1M", TFMINI_SHARED_MEMORY=shared_memory)
    x = tf.placeholder(tf.float32)
    with tf.Session(start_servers(worker=1).remote_target()) as session:
        with pytest.raises(Exhausted, match="TFMINI_MAX_TENSOR_BYTES"):
            session.run(tf.size(x), {x: np.zeros(1 << 20)})
        assert session.run(tf.size(x), {x: np.zeros(5)}) == 5


def test_a_graph_that_keeps_growing_is_stopped(using):
    using(TFMINI_MAX_GRAPH_NODES=50)
    with tf.Session() as session, pytest.raises(Exhausted, match="TFMINI_MAX_GRAPH_NODES"):
        for _ in range(51):
            session.run(tf.constant(1))


@pytest.mark.parametrize(("depth", "setting"), [(30, "GRAPH_NODES"), (40, "NESTING")])
def test_functions_cannot_multiply_out_of_sight(start_servers, depth, setting):
    def call(name, function):
        return Node(name, "PartitionedCall", attrs={"Tin": (), "Tout": (), "f": function})

    function = Graph({})
    for _ in range(depth):
        function = Graph({name: call(name, function) for name in "ab"})
    with pytest.raises(Exhausted, match=f"TFMINI_MAX_{setting}"):
        create_session(start_servers(worker=1), graph_codec.encode_nodes([call("top", function)]))


def test_loops_nest_as_deep_as_the_setting(using):
    def nested(depth, x):
        return (
            tf.while_loop(lambda i: i < 1, lambda i: nested(depth - 1, i), [x]) if depth else x + 1
        )

    using(TFMINI_MAX_NESTING=3)
    assert tf.Session().run(nested(3, 0)) == 1
    with pytest.raises(Exhausted, match="TFMINI_MAX_NESTING"):
        tf.Session().run(nested(4, 0))


@pytest.mark.parametrize("setting", ["TFMINI_MAX_SESSIONS", "TFMINI_MAX_CONNECTIONS"])
def test_one_session_too_many_leaves_the_others_alone(start_servers, using, setting):
    using(**{setting: 2})
    servers, one = start_servers(worker=1), tf.constant(1)
    with tf.Session(servers.remote_target()) as first:
        with tf.Session(servers.remote_target()) as second:
            assert first.run(one) == second.run(one) == 1
            with pytest.raises(Exhausted, match=setting):
                tf.Session(servers.remote_target()).run(one)
            assert first.run(one) == 1
        wait_until(lambda: len(servers.task("worker").rpc._links) == 1)
        with tf.Session(servers.remote_target()) as third:
            assert third.run(one) == 1


def test_plans_are_evicted_but_not_from_under_a_step(start_servers, using):
    using(TFMINI_MAX_PLANS=3)
    servers = start_servers(worker=1, ps=1)
    with tf.device("/job:ps"):
        queue = tf.FIFOQueue(1, tf.int32, shapes=[])
        constants = [tf.constant(k) for k in range(20)]
    taken, put = queue.dequeue(), queue.enqueue(7)
    held = servers.task("ps").local._graphs
    with ThreadPoolExecutor() as pool, tf.Session(servers.target()) as session:
        waiting = pool.submit(session.run, taken)
        wait_until(lambda: held)
        assert [session.run(each) for each in constants * 2] == [*range(20)] * 2
        session.run(put)
        assert waiting.result() == 7
        wait_until(lambda: len(held) <= 3)


def test_a_caller_with_too_many_steps_shuts_no_other_out(start_servers, using):
    using(TFMINI_MAX_CONCURRENT_STEPS=2)
    target, arrived = start_servers(worker=1).remote_target(), threading.Semaphore(0)
    queue = tf.FIFOQueue(2, tf.int32, shapes=[], shared_name="queue")
    with tf.control_dependencies([tf.py_func(arrived.release, [], [])]):
        taken = queue.dequeue()
    put = queue.enqueue_many([[7, 7]])
    with ThreadPoolExecutor() as pool, tf.Session(target) as greedy, tf.Session(target) as other:
        waiting = [pool.submit(greedy.run, taken) for _ in range(2)]
        assert all(arrived.acquire(timeout=60) for _ in waiting)
        with pytest.raises(Exhausted, match="TFMINI_MAX_CONCURRENT_STEPS"):
            greedy.run(taken)
        other.run(put)
        assert [each.result() for each in waiting] == [7, 7]


@pytest.mark.parametrize("jit", [False, True])
def test_an_endless_loop_can_be_cancelled(jit):
    endless = tf.while_loop(lambda x: x > 0, lambda x: x * 0.5 + 1, [1.0])
    with open_session(jit=jit) as session, pytest.raises(tf.errors.DeadlineExceededError):
        session.run(endless, options=tf.RunOptions(timeout_in_ms=500))


def _loop_that_changes_type():
    arg = argument("x", 0, dtypes.float32)
    cast = Node("cast", "Cast", (Ref("x"),), {"SrcT": dtypes.float32, "DstT": dtypes.bool})
    function = Graph({"x": arg, "cast": cast}, (Ref("cast"),))
    attrs = {"T": (dtypes.float32,), "Tcaptured": (), "cond": function, "body": function}
    return [arg, Node("loop", "_While", (Ref("x"),), attrs)]


def _unread_variable():
    variable = Node("v", "VariableV2", attrs={"dtype": dtypes.float32, "shape": ()})
    return [variable, Node("negated", "Neg", (Ref("v"),), {"T": dtypes.float32})]


@pytest.mark.parametrize(
    ("nodes", "cause"),
    [
        ([argument("x", 5, dtypes.float32)], "not numbered"),
        ([Node("region", "_Region", attrs={"Tin": (), "Tout": ()})], "no task can be given"),
        (_loop_that_changes_type(), "body does not fit"),
        (_unread_variable(), "is a variable, where it needs a value"),
    ],
)
def test_a_registered_part_is_checked(start_servers, nodes, cause):
    request = worker_pb2.RegisterGraphRequest(graph_def=graph_codec.encode_nodes(nodes))
    channel = Channel(start_servers(worker=1).address("worker"))
    with channel, pytest.raises(tf.errors.InvalidArgumentError, match=cause):
        channel.call("/tensorflow.WorkerService/RegisterGraph", request.SerializeToString(), 60)


def test_limits_are_read_as_typed_or_refused_at_the_start(using):
    for text, value in [("1_000", 1000), (" 2k", 2048), ("3 GiB", 3 << 30), ("1MB", 1 << 20)]:
        using(TFMINI_MAX_STEP_BYTES=text)
        assert limits.STEP_BYTES.value == value
    for name, text in [
        ("TFMINI_MAX_PLANS", "0"),
        ("TFMINI_MAX_PLANS", "x"),
        ("TFMINI_MAX_PLAN", 1),
    ]:
        using(**{name: text})
        with pytest.raises(ValueError, match=name):
            tf.train.Server.create_local_server()


def test_every_limit_is_documented():
    page = (Path(__file__).parents[2] / "docs" / "security.md").read_text()
    assert [limit.setting for limit in limits.ALL if f"`{limit.setting}`" not in page] == []
