import numpy as np
import pytest

import tfmini as tf
from tests.support.graphs import PS, WORKER, of_type, stages
from tfmini_core.graph.devices import site_of
from tfmini_core.graph.part_validation import check_part
from tfmini_core.graph.sites import split_by_site

GPU_0, GPU_1 = (f"{WORKER}/device:GPU:{index}" for index in (0, 1))


def plan(fetches, feeds=(), **options):
    found = stages(fetches, feeds, gpus=2, **options)
    for name, part in found.items():
        if name.startswith("/"):
            check_part(part)
    return found


def site(tensor, feeds=(), **options):
    return site_of(plan(tensor, feeds, **options)["place"].nodes[tensor.op.name].device)


def sites(part):
    return {site_of(node.device) for node in part.walk()}


def copies(part):
    ends = ((n.attrs["send_device"], n.attrs["recv_device"]) for n in of_type(part, "_Send"))
    return sorted((site_of(sender), site_of(receiver)) for sender, receiver in ends)


def classifier(x):
    hidden = tf.layers.dense(x, 4, tf.nn.relu, name="hidden")
    return tf.reduce_mean(tf.square(tf.layers.dense(hidden, 1, name="out")))


@pytest.mark.parametrize(
    ("asked", "given"),
    [
        ("", GPU_0),
        ("/cpu:0", WORKER),
        ("/gpu:1", GPU_1),
        ("/device:GPU:*", GPU_0),
        ("/job:ps", PS),
        ("/job:ps/gpu:1", f"{PS}/device:GPU:1"),
    ],
)
def test_a_request_is_honoured_and_the_default_is_the_first_gpu(asked, given):
    with tf.device(asked):
        assert site(tf.random_uniform([1])) == given
        assert site(tf.Variable(1.0).assign_add(1)) == given


CPU_ONLY = {
    "strings": tf.as_string,
    "summary": lambda x: tf.summary.scalar("x", x),
    "py_func": lambda x: tf.py_func(np.negative, [x], tf.float32),
    "queue": lambda x: tf.FIFOQueue(1, tf.float32).dequeue(),
    "dataset": lambda x: tf.data.Dataset.range(3).make_one_shot_iterator().get_next(),
    "table": lambda x: tf.lookup.StaticHashTable(
        tf.lookup.KeyValueTensorInitializer(np.int64([1]), np.int64([2])), -1
    ).size(),
}


@pytest.mark.parametrize("build", CPU_ONLY.values(), ids=CPU_ONLY)
def test_what_only_a_cpu_can_run_stays_there_or_is_refused(build):
    x = tf.placeholder(tf.float32, [])
    assert site(build(x), [x]) == WORKER
    with tf.device("/gpu:0"):
        forced = build(x)
    assert site(forced, [x], allow_soft_placement=True) == WORKER
    with pytest.raises(
        tf.errors.InvalidArgumentError, match=r"test_gpu_place.py:\d+.*only on a CPU.*/cpu:0"
    ):
        plan(forced, [x])


def test_an_op_on_numbers_that_has_no_gpu_form_runs_quietly_on_the_cpu():
    with tf.device("/gpu:0"):
        v = tf.Variable(tf.eye(2))
        assert site(tf.matrix_inverse(v)) == WORKER
        assert site(tf.is_variable_initialized(v)) == WORKER
        assert sites(plan(tf.report_uninitialized_variables())[WORKER]) == {WORKER}


def test_a_gpu_beyond_the_last_is_refused_or_softly_replaced():
    with tf.device("/gpu:2"):
        x = tf.random_uniform([1])
    with pytest.raises(tf.errors.InvalidArgumentError, match="has GPU:0 to GPU:1"):
        plan(x)
    assert site(x, allow_soft_placement=True) == GPU_0


def test_a_group_follows_the_node_that_it_is_named_after():
    x = tf.placeholder(tf.float32, [2, 2])
    with tf.colocate_with(tf.FIFOQueue(1, tf.int32).queue_ref):
        assert site(tf.exp(x), [x]) == WORKER
    with tf.device("/gpu:1"):
        v = tf.Variable(1.0)
    with tf.colocate_with(v):
        assert site(tf.exp(x), [x]) == GPU_1
        assert site(tf.as_string(x), [x]) == WORKER


def test_a_training_step_is_one_site_with_no_copy():
    x, training = tf.placeholder(tf.float32, [None, 5, 3]), tf.placeholder(tf.bool, [])
    outputs, _ = tf.nn.dynamic_rnn(tf.nn.rnn_cell.GRUCell(4), x, dtype=tf.float32)
    loss = classifier(tf.layers.dropout(outputs[:, -1], training=training))
    step = tf.train.get_or_create_global_step()
    train = tf.train.AdamOptimizer(tf.train.exponential_decay(0.1, step, 10, 0.5)).minimize(
        loss, step
    )
    part = plan([loss, train, step], [x, training])[WORKER]
    assert (sites(part), copies(part)) == ({GPU_0}, [])


def test_an_assert_drags_no_loop_or_branch_across_sites():
    x, message = tf.placeholder(tf.float32, []), tf.constant("made outside")

    def checked(value, text):
        with tf.control_dependencies([tf.Assert(value > 0, [text, value])]):
            return value * 2

    def body(value):
        return tf.cond(value > 2, lambda: checked(value, "made inside"), lambda: value + 1)

    looped = tf.while_loop(lambda value: value < 9, body, [x])
    result = tf.cond(x > 0, lambda: checked(looped, message), lambda: x)
    assert sites(plan(result, [x])[WORKER]) == {GPU_0}


def test_light_nodes_that_serve_only_the_cpu_stay_there():
    source, target = tf.FIFOQueue(1, tf.float32), tf.FIFOQueue(1, [tf.float32, tf.int32])
    flag, item = tf.placeholder(tf.bool, []), source.dequeue()
    flat = tf.cond(flag, lambda: tf.reshape(item, [-1]), lambda: tf.identity(item))
    step = tf.group(target.enqueue([flat, tf.shape(flat)[0] * 2 + 1]), tf.no_op())
    assert sites(plan(step, [flag])[WORKER]) == {WORKER}


def test_counting_epochs_needs_no_gpu():
    assert sites(plan(tf.train.limit_epochs(["file"], 2))[WORKER]) == {WORKER}


def test_only_the_shape_of_a_gpu_tensor_is_copied_for_its_shape():
    x = tf.placeholder(tf.float32)
    (send,) = of_type(plan(tf.as_string(tf.shape(tf.exp(x))), [x])[WORKER], "_Send")
    assert send.attrs["T"] is tf.int32


def test_a_loop_of_cpu_work_keeps_its_counter_there():
    text = tf.placeholder(tf.string, [])
    result = tf.while_loop(lambda i, _: i < 3, lambda i, s: (i + 1, s + s), [0, text])[1]
    assert sites(plan(result, [text])[WORKER]) == {WORKER}


@pytest.mark.parametrize(("asked", "given"), [("/gpu:1", GPU_1), ("/cpu:0", WORKER)])
def test_a_loops_condition_joins_its_body(asked, given):
    x = tf.placeholder(tf.float32, [])

    def body(value):
        with tf.device(asked):
            return tf.exp(value)

    assert sites(plan(tf.while_loop(lambda v: v < 9, body, [x]), [x])[WORKER]) == {given}


def test_a_loop_that_spans_devices_is_one_loop_on_each_and_reads_its_weights_once():
    x = tf.placeholder(tf.float32, [2, 2])
    with tf.device("/cpu:0"):
        weights = tf.Variable(tf.eye(2))

    def body(i, value):
        with tf.device("/gpu:1"):
            value = tf.matmul(value, weights)
        return i + 1, tf.tanh(value)

    part = plan(tf.while_loop(lambda i, _: i < 3, body, [0, x])[1], [x])[WORKER]
    loops = of_type(part, "_While")
    assert sorted(loop.device for loop in loops) == [GPU_0, GPU_1]
    for loop in loops:
        assert all(sites(body) == {loop.device} for body in loop.bodies.values())


@pytest.mark.parametrize("sharded", [False, True])
def test_a_save_and_a_restore_work_in_place_from_the_cpu(sharded):
    tf.Variable([1.0], name="anywhere")
    with tf.device("/gpu:1"):
        tf.Variable([2.0], name="asked")
    saver = tf.train.Saver(sharded=sharded).saver_def
    graph = tf.get_default_graph()
    feeds = [graph.get_tensor_by_name(saver.filename_tensor_name)]
    save, restore = (
        plan(name, feeds)[WORKER] for name in (saver.save_tensor_name, saver.restore_op_name)
    )
    for part in (save, restore):
        assert (sites(part), of_type(part, "_Read")) == ({WORKER}, [])
        named = {node.attrs["shared_name"] for node in of_type(part, "VariableV2")}
        assert named == {"anywhere", "asked"}
    assert len(of_type(restore, "_Adopt")) == 2


def test_towers_trade_only_variables_and_gradients_and_each_takes_its_own_feed():
    x = tf.placeholder(tf.float32, [4, 3])
    with tf.device("/cpu:0"):
        weights = tf.Variable(tf.ones([3, 1]))
    gradients = []
    for index in (0, 1):
        with tf.device(f"/gpu:{index}"):
            gradients += tf.gradients(tf.square(tf.matmul(x, weights)), weights)
    with tf.device("/cpu:0"):
        train = weights.assign_sub(tf.add_n(gradients)).op
    part = plan(train, [x])[WORKER]
    assert copies(part) == [(WORKER, GPU_0), (WORKER, GPU_1), (GPU_0, WORKER), (GPU_1, WORKER)]
    assert [site_of(arg.device) for arg in part.args] in ([GPU_0, GPU_1], [GPU_1, GPU_0])
    assert list(split_by_site(part)) == [WORKER, GPU_0, GPU_1]


def test_a_gpu_worker_and_its_ps_trade_one_message_each_way():
    x = tf.placeholder(tf.float32, [None, 3])
    with tf.device(tf.train.replica_device_setter(ps_tasks=1, worker_device=WORKER)):
        loss = classifier(x)
        train = tf.train.AdamOptimizer().minimize(loss)
    parts = plan([loss, train], [x])
    assert sites(parts[PS]) == {PS}
    assert (set(copies(parts[PS])), set(copies(parts[WORKER]))) == ({(PS, GPU_0)}, {(GPU_0, PS)})
    for op in ("_Send", "_Recv"):
        assert len({node.attrs["message"] for node in of_type(parts[PS], op)}) == 1


def test_rows_from_a_ps_reach_the_gpu_in_the_shape_of_the_ids():
    with tf.device(PS):
        table = tf.Variable(tf.ones([10, 2]))
    ids = tf.placeholder(tf.int64, [4])
    part = plan(tf.exp(tf.nn.embedding_lookup(table, ids)), [ids])[WORKER]
    assert {site_of(node.device) for node in of_type(part, "Unique")} == {WORKER}
    assert copies(part) == [(WORKER, PS), (WORKER, GPU_0)]
