import pytest

import tfmini as tf
from tests.support.oracle import tensorflow

CLUSTER = {"ps": ["a:1", "b:1"], "worker": ["c:1"]}


@pytest.mark.parametrize(
    "options",
    [
        {"cluster": CLUSTER, "worker_device": "/job:worker/task:0"},
        {"cluster": {"worker": ["c:1"]}},
        {"ps_tasks": 3, "ps_device": "/job:params/cpu:0"},
        {"ps_tasks": 3, "ps_strategy": lambda op: len(op.name) % 3},
        {"ps_tasks": 2, "merge_devices": False, "ps_ops": ["VariableV2", "Mul"]},
    ],
)
def test_devices_are_tensorflows(options):
    def devices(tf):
        with tf.Graph().as_default(), tf.device(tf.train.replica_device_setter(**options)):
            a, b = tf.Variable(1.0, name="a"), tf.Variable(2.0, name="bb")
            with tf.device("/job:worker"):
                local = tf.Variable(3.0)
            with tf.device("/task:1"):
                pinned = tf.Variable(4.0)
            loss = a + b + local + pinned
            tf.train.AdamOptimizer().minimize(loss, tf.train.get_or_create_global_step())
            return [(each.name, each.device) for each in [loss, *tf.global_variables()]]

    assert devices(tf) == devices(tensorflow())
