import pytest

import tfmini as tf
from tests.support.graphs import OTHER_WORKER, PS, WORKER, stages
from tests.support.runtime import open_session
from tfmini_core.graph.devices import task_of


def task(tensor, feeds=(), **options):
    return task_of(stages(tensor, feeds, **options)["place"].nodes[tensor.op.name].device)


@pytest.mark.parametrize(
    ("asked", "given"),
    [
        ("", WORKER),
        ("/cpu:0", WORKER),
        ("/job:ps", PS),
        ("/task:1", OTHER_WORKER),
        ("/job:worker/task:1/device:CPU:*", OTHER_WORKER),
    ],
)
def test_a_partial_name_gets_the_first_device_that_fits(asked, given):
    with tf.device(asked):
        assert task(tf.random_uniform([1])) == given


def test_an_update_goes_to_its_variable_whatever_it_asks_for():
    with tf.device(PS):
        v = tf.Variable(1)
    with tf.device(OTHER_WORKER):
        assert task(tf.assign_add(v, 1)) == PS


def test_a_colocated_node_follows_a_partner_that_is_pruned():
    with tf.device("/job:ps"):
        partner = tf.constant(1)
    with tf.device(OTHER_WORKER), tf.colocate_with(partner):
        assert task(tf.random_uniform([1])) == PS


def test_a_variable_stays_where_it_was_first_put():
    v = tf.Variable(3)
    with open_session(on_cluster=True) as session:
        session.run(v.initializer)
        with tf.colocate_with(v), tf.device(PS):
            later = v + 1
        assert session.run([later, v]) == [4, 3]


def test_colocated_nodes_that_disagree_are_refused_unless_placement_is_soft():
    with tf.device(PS):
        first = tf.random_uniform([1])
    with tf.device(OTHER_WORKER):
        second = tf.random_uniform([1])
    with tf.colocate_with(first), tf.colocate_with(second):
        both = first + second
    with pytest.raises(tf.errors.InvalidArgumentError, match="must be with"):
        task(both)
    assert task(both, allow_soft_placement=True) in (PS, OTHER_WORKER)


def test_a_gpu_falls_back_to_the_same_tasks_cpu_only_under_soft_placement():
    with tf.device("/job:ps/gpu:0"):
        x = tf.random_uniform([1])
    with pytest.raises(tf.errors.InvalidArgumentError, match=r"has no GPU.*allow_soft_placement"):
        task(x)
    assert task(x, allow_soft_placement=True) == PS


def test_an_unknown_task_is_refused_with_the_devices_there_are():
    with tf.device("/job:chief"):
        x = tf.constant(1, name="x")
    with pytest.raises(
        tf.errors.InvalidArgumentError, match=r"'x' \(test_place.py.*job:chief.*job:ps"
    ):
        task(x)


def test_device_count_gives_more_cpus():
    with tf.device("/cpu:1"):
        x = tf.constant(1)
    with tf.Session(config=tf.ConfigProto(device_count={"CPU": 2})) as session:
        assert session.run(x) == 1
        assert [device.name[-5:] for device in session.list_devices()] == ["CPU:0", "CPU:1"]


def test_soft_placement_never_falls_back_to_another_task():
    with tf.device("/job:ps/task:1"):
        v = tf.Variable(1)
    with pytest.raises(tf.errors.InvalidArgumentError, match="cannot place it on /job:ps/task:1"):
        task(v.assign_add(1), allow_soft_placement=True)


def test_a_placed_queue_does_not_follow_a_group_that_it_joins_later():
    queue = tf.FIFOQueue(1, tf.int32)
    with open_session(on_cluster=True) as session:
        session.run(queue.enqueue(3))
        with tf.device(PS):
            partner = tf.constant(1)
        with tf.colocate_with(queue.queue_ref), tf.colocate_with(partner):
            later = queue.size() * partner
        assert session.run(later) == 1
