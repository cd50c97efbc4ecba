import collections
import gc
import pickle
import threading
import weakref

import numpy as np
import pytest

import tfmini as tf
from tests.support.runtime import TASKS, open_session

Pair = collections.namedtuple("Pair", "left right")


def test_results_are_nested_as_the_fetches_are():
    a, b = tf.constant(1), tf.constant([2.0])
    fetches = {
        "z": [a, (b, tf.no_op())],
        "a": Pair(a, "Const_1:0"),
        "o": collections.OrderedDict(k=a),
    }
    result = tf.Session().run(fetches)
    assert result == {"z": [1, ([2.0], None)], "a": Pair(1, [2.0]), "o": {"k": 1}}
    assert list(result) == ["z", "a", "o"]
    assert (type(result["a"]), type(result["o"])) == (Pair, collections.OrderedDict)


def test_requests_that_differ_only_in_their_containers_are_kept_apart():
    a, session = tf.constant(1), tf.Session()
    for _ in range(2):
        results = [session.run(f) for f in (a, [a], (a,), [(a, a)], [Pair(a, a)], [[a]], [], {})]
        assert repr(results) == repr(
            [one := np.int32(1), [one], (one,), [(one, one)], [Pair(one, one)], [[one]], [], {}]
        )


def test_scalars_come_back_as_numpy_scalars_and_bytes():
    number, text = tf.Session().run([tf.constant(1.5), tf.constant("a\0")])
    assert (type(number), text) == (np.float32, b"a\0")


def test_any_tensor_may_be_fed_by_itself_its_name_or_in_a_tuple():
    x = tf.constant(1.0)
    y = x + 1
    z = x * y
    with tf.Session() as session:
        assert session.run(z, {y: 5}) == 5
        assert session.run(z, {x.name: 3}) == 12
        assert session.run([z, x], {(x, y): (2, 4)}) == [8, 2]


def test_feeds_are_cast_and_their_shapes_checked_each_time():
    x = tf.placeholder(tf.int32, [None, 2], name="x")
    with tf.Session() as session:
        assert session.run(x, {x: [[2.7, 1]]}).tolist() == [[2, 1]]
        assert session.run(x, {x: np.ones((3, 2), np.int32)}).shape == (3, 2)
        with pytest.raises(ValueError, match=r"shape \(2,\) to 'x:0'.*\(\?, 2\)"):
            session.run(x, {x: np.ones(2, np.int32)})


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda s, x: s.run(None), TypeError, "is None"),
        (lambda s, x: s.run(np.float32(1)), TypeError, "reused for its fetched value"),
        (lambda s, x: s.run([np.ones(2)]), TypeError, "cannot fetch"),
        (lambda s, x: s.run("xx:0"), ValueError, "did you mean 'x'"),
        (lambda s, x: s.run(x, {"x": 1}), TypeError, "its first tensor is 'x:0'"),
        (lambda s, x: s.run(x, {x: x}), TypeError, "itself a tensor"),
        (lambda s, x: s.run(x, {x: None}), TypeError, "it is None"),
        (lambda s, x: s.run(x, {x: "one"}), ValueError, "cannot feed 'x:0'"),
        (lambda s, x: s.run(x, [1]), TypeError, "must be a dict"),
        (lambda s, x: tf.Session(graph=tf.Graph()).run(x), RuntimeError, "graph is empty"),
        (lambda s, x: tf.Session(tf.ConfigProto()), TypeError, "pass it as config="),
        (lambda s, x: x.eval(), ValueError, "no default session"),
        (lambda s, x: (s.close(), s.run(x)), RuntimeError, "closed"),
    ],
)
def test_mistakes_are_explained(call, error, message):
    with pytest.raises(error, match=message):
        call(tf.Session(), tf.placeholder(tf.float32, name="x"))


@pytest.mark.parametrize("path", [{}, {"jit": True}, {"on_cluster": True}])
def test_s17_the_callers_arrays_never_alias_runtime_state(path):
    with tf.device(TASKS[2] if path.get("on_cluster") else None):
        v = tf.Variable([1.0, 2.0])
    c, x = tf.constant([3.0, 4.0]), tf.placeholder(tf.float32)
    with open_session(**path) as session:
        session.run(v.initializer)
        for array in session.run([v, c, tf.reshape(v, [1, 2])]):
            array[:] = -1
        kept = session.run([v, c])
        session.run(v.assign_add([1.0, 1.0]))
        assert np.array(kept).tolist() == [[1, 2], [3, 4]]

        fed = np.array([7, 8], np.float32)
        echoed, _ = session.run([tf.identity(x), v.assign(x)], {x: fed})
        fed[:] = 0
        assert echoed.tolist() == session.run(v).tolist() == [7, 8]


def test_the_graph_may_grow_while_many_threads_run_it():
    x, graph, results = tf.placeholder(tf.int32), tf.get_default_graph(), {}

    def work(offset):
        with graph.as_default():
            results[offset] = [session.run(x + (offset + i), {x: 1000}) for i in range(20)]

    with tf.Session() as session:
        threads = [threading.Thread(target=work, args=(100 * i,)) for i in range(6)]
        for thread in threads:
            thread.start()
        for thread in threads:
            thread.join()
    assert results == {o: list(range(1000 + o, 1020 + o)) for o in range(0, 600, 100)}


def test_a_with_block_sets_the_defaults_and_closes():
    graph = tf.Graph()
    with tf.Session(graph=graph) as session:
        v = tf.Variable(2)
        v.initializer.run()
        assert (v.graph, (v * 2).eval(), tf.get_default_session()) == (graph, 4, session)
    assert tf.get_default_session() is None
    assert tf.get_default_graph() is not graph


def test_an_interactive_session_is_the_default_until_closed():
    session = tf.InteractiveSession()
    assert tf.constant(3).eval() == 3
    session.close()
    assert tf.get_default_session() is None


def test_make_callable():
    x, y = tf.placeholder(tf.int32), tf.placeholder(tf.int32)
    subtract = tf.Session().make_callable({"d": x - y}, [x, y])
    assert subtract(5, 3) == {"d": 2}
    with pytest.raises(TypeError, match="takes 2 values"):
        subtract(5)


def test_partition_graphs_are_the_parts_after_all_passes():
    with tf.device(TASKS[2]):
        v = tf.Variable(1.0)
    y = v * tf.sqrt(4.0)
    metadata = tf.RunMetadata()
    with open_session(on_cluster=True) as session:
        session.run(v.initializer)
        session.run(y, options=tf.RunOptions(output_partition_graphs=True), run_metadata=metadata)
    assert [sorted(node.op for node in part.node) for part in metadata.partition_graphs] == [
        ["Const", "Mul", "_Recv", "_Retval"],
        ["VariableV2", "_Read", "_Send"],
    ]


@pytest.mark.parametrize("jit", [False, True])
def test_a_timeout_ends_an_endless_loop_and_the_session_goes_on(jit):
    endless = tf.while_loop(lambda i: i >= 0, lambda i: i * 1, [0])
    with open_session(jit=jit) as session:
        with pytest.raises(tf.errors.DeadlineExceededError, match="50 ms"):
            session.run(endless, options=tf.RunOptions(timeout_in_ms=50))
        assert session.run(tf.constant(1)) == 1


def test_a_session_that_is_dropped_frees_its_variables():
    v, session = tf.Variable(1), tf.Session()
    session.run(v.initializer)
    master = weakref.ref(session._master)
    del session
    gc.collect()
    assert master() is None


def test_an_option_that_cannot_be_honoured_is_refused_by_name():
    config = tf.ConfigProto()
    config.cluster_def.job.add(name="ps")
    with pytest.raises(tf.errors.UnimplementedError, match="cluster_def"):
        tf.Session(config=config)


@pytest.mark.parametrize("remote", [False, True])
def test_a_partial_run_runs_each_node_once(remote, start_servers):
    a, b, count = tf.placeholder(tf.int32), tf.placeholder(tf.int32), tf.Variable(0)
    bump = count.assign_add(1)
    first = tf.cond(a > 0, lambda: a * 10, lambda: a) + bump
    with tf.control_dependencies([bump]):
        second = first * b
    with tf.Session(start_servers(worker=1).remote_target() if remote else "") as session:
        session.run(count.initializer)
        handle = session.partial_run_setup([first, second], [a, b])
        with pytest.raises(tf.errors.InvalidArgumentError, match="has not been fed yet"):
            session.partial_run(handle, second, {a: 1})
        assert session.partial_run(handle, first, {a: 1}) == 11
        with pytest.raises(tf.errors.InvalidArgumentError, match="already been fed"):
            session.partial_run(handle, second, {a: 1, b: 2})
        assert session.partial_run(handle, [second], {b: 2}) == [22]
        assert session.run(count) == 1


def test_an_error_can_go_to_another_process():
    with pytest.raises(tf.errors.InvalidArgumentError) as raised:
        tf.Session().run(tf.placeholder(tf.int32))
    assert pickle.loads(pickle.dumps(raised.value)).message == raised.value.message
