import pytest

import tfmini as tf
from tests.support.graphs import PS, op_types, stages
from tfmini_core.graph.part_validation import check_part
from tfmini_core.schema import all_schemas
from tfmini_worker.registry import all_kernels


def marked_ops():
    """Every op of a SyncReplicasOptimizer that has a role, with dense and sparse gradients."""
    with tf.device(PS):
        table, bias = tf.Variable([1.0, 2.0]), tf.Variable(0.0)
        step = tf.train.get_or_create_global_step()
    optimizer = tf.train.SyncReplicasOptimizer(tf.train.GradientDescentOptimizer(1), 2)
    optimizer.minimize(tf.reduce_sum(tf.gather(table, [0])) + bias, step)
    optimizer.get_init_tokens_op(1)
    return {op.name: op for op in step.graph.get_operations() if "_role" in op.attrs}


def test_every_role_becomes_a_private_op_on_the_ps():
    marked = marked_ops()
    part = stages(list(marked.values()))[PS]
    check_part(part)
    made = {part.nodes[name].op for name in marked}
    declared = {op for op in all_schemas() if op.startswith(("_Barrier", "_Acc", "_ResourceAcc"))}
    assert made == declared
    assert made <= set(all_kernels())
    assert not any("_role" in node.attrs for node in part)


def test_an_ordinary_queue_is_left_alone():
    graph = stages(tf.FIFOQueue(1, tf.int64).size())["barrier"]
    assert op_types(graph) == ["FIFOQueueV2", "QueueSizeV2"]


@pytest.mark.parametrize(
    ("build", "attrs", "message"),
    [
        (lambda queue: queue.size().op, {"_role": "depart"}, "'replica' is missing"),
        (lambda queue: queue.enqueue(1.0), {"_role": "advance"}, "must be int64"),
        (lambda queue: queue.dequeue().op, {"_role": "describe"}, "outputs do not fit"),
    ],
)
def test_a_node_that_does_not_fit_its_role_is_refused(build, attrs, message):
    op = build(tf.FIFOQueue(1, tf.float32))
    op.attrs.update(attrs)
    with pytest.raises(tf.errors.InvalidArgumentError, match=message):
        stages(op)
