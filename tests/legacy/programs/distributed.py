"""Between-graph training on a parameter server, in a monitored session."""

import socket

import numpy as np
import tensorflow as tf


def free_address():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return "127.0.0.1:%d" % probe.getsockname()[1]


cluster = tf.train.ClusterSpec({"ps": [free_address(), free_address()], "worker": [free_address()]})
servers = [tf.train.Server(cluster, job_name="ps", task_index=i) for i in range(2)]
server = tf.train.Server(cluster, job_name="worker", task_index=0)
rng = np.random.RandomState(15)
tf.set_random_seed(15)

with tf.device(tf.train.replica_device_setter(worker_device="/job:worker/task:0", cluster=cluster)):
    global_step = tf.contrib.framework.get_or_create_global_step()
    ids = tf.placeholder(tf.int32, [None])
    table = tf.get_variable("table", [10, 4], partitioner=tf.fixed_size_partitioner(2))
    guess = tf.layers.dense(tf.nn.embedding_lookup(table, ids), 1)
    loss = tf.losses.mean_squared_error(tf.to_float(ids[:, None]) / 10, guess)
    train_op = tf.train.AdagradOptimizer(0.2).minimize(loss, global_step=global_step)
print([(v.op.name, v.device) for v in tf.trainable_variables()])

hooks = [tf.train.StopAtStepHook(last_step=6), tf.train.NanTensorHook(loss)]
with tf.train.MonitoredTrainingSession(
    master=server.target, is_chief=True, checkpoint_dir="train_logs", hooks=hooks
) as sess:
    for _ in range(6):
        cost, _ = sess.run([loss, train_op], {ids: rng.randint(10, size=6)})
        print("loss %.5f" % cost)
print("saved at step", tf.train.load_variable("train_logs", "global_step"))
