"""Real TensorFlow's client trains models on a tfmini master, and on its own runtime.

    python models.py grpc://HOST:PORT reference|resource FOLDER [MODEL ...]

It prints both sets of losses as JSON. It is a process of its own, because the variable mode is
TensorFlow's for good once chosen.
"""

import json
import os
import random
import sys
from functools import partial

import numpy as np

os.environ.update(TF_USE_LEGACY_KERAS="1", TF_CPP_MIN_LOG_LEVEL="3", TF_ENABLE_ONEDNN_OPTS="0")
import tensorflow.compat.v1 as tf
from tensorflow.core.protobuf.config_pb2 import CallableOptions

STEPS = 3
OPTIMIZERS = {
    "GradientDescent": lambda: tf.train.GradientDescentOptimizer(0.1),
    "Momentum": lambda: tf.train.MomentumOptimizer(0.1, 0.9),
    "Adagrad": lambda: tf.train.AdagradOptimizer(0.1),
    "AdagradDA": lambda: tf.train.AdagradDAOptimizer(0.1, tf.train.get_or_create_global_step()),
    "Adam": lambda: tf.train.AdamOptimizer(0.01),
    "Ftrl": lambda: tf.train.FtrlOptimizer(0.1),
    "RMSProp": lambda: tf.train.RMSPropOptimizer(0.01),
}


def data(*shape):
    values = np.random.default_rng(0).standard_normal(shape, np.float32)
    return tf.placeholder_with_default(values, [None, *shape[1:]])


def weights(*shape):
    return tf.Variable(tf.truncated_normal(shape, stddev=0.3, seed=1))


def size(x):
    return tf.reduce_mean(tf.square(x))


def linear_regression():
    return size(tf.matmul(data(5, 2), tf.Variable(tf.random_normal([2, 1], seed=1))) - 1)


def mlp():
    hidden = tf.layers.dense(tf.layers.dense(data(4, 5), 6, tf.nn.relu), 6, tf.tanh)
    logits, labels = tf.layers.dense(tf.sigmoid(hidden), 3), [0, 2, 1, 1]
    return tf.nn.l2_loss(hidden) * 0.01 + tf.reduce_mean(
        tf.nn.sparse_softmax_cross_entropy_with_logits(labels=labels, logits=logits)
        + tf.nn.softmax_cross_entropy_with_logits_v2(tf.one_hot(labels, 3), logits)
    )


def cnn_dropout_batchnorm():
    training = tf.placeholder_with_default(True, [])
    x = tf.layers.conv2d(data(3, 8, 8, 2), 4, 3, padding="same")
    x = tf.layers.max_pooling2d(tf.layers.batch_normalization(x, training=training), 2, 2)
    x = tf.layers.flatten(tf.layers.average_pooling2d(tf.layers.conv2d(x, 2, 1), 2, 2))
    return size(
        tf.layers.batch_normalization(tf.nn.dropout(x, rate=0.3, seed=2), training=True) - x
    )


def embedding(partitioner=None):
    table = tf.get_variable(
        "table", [9, 3], initializer=tf.random_normal_initializer(seed=1), partitioner=partitioner
    )
    logits = tf.reduce_sum(tf.nn.embedding_lookup(table, [[1, 4], [4, 8]]), axis=[1, 2])
    return tf.reduce_mean(tf.nn.sigmoid_cross_entropy_with_logits(labels=[0.0, 1.0], logits=logits))


def sparse_tensor():
    ids = tf.SparseTensor([[0, 0], [0, 2], [2, 1]], tf.constant([1, 4, 4], tf.int64), [3, 3])
    values, table = tf.SparseTensor(ids.indices, [1.0, 2.0, 3.0], [3, 3]), weights(5, 3)
    filled, _ = tf.sparse_fill_empty_rows(ids, 0)
    rows = [
        tf.nn.embedding_lookup_sparse(table, filled, None, combiner=c)
        for c in ("sum", "mean", "sqrtn")
    ]
    joined = tf.sparse_reorder(tf.sparse_reshape(tf.sparse_concat(1, [values, values]), [6, 3]))
    product = tf.sparse_tensor_dense_matmul(tf.sparse_add(values, values), tf.add_n(rows))
    weighted = tf.nn.embedding_lookup_sparse(table, ids, values, combiner="sqrtn")
    return size(product + weighted) + tf.sparse_reduce_sum(joined) * size(
        tf.sparse_tensor_to_dense(joined)
    )


def cond():
    x, w, count = data(2, 3), weights(3, 3), tf.Variable(0, trainable=False)

    def counted():
        with tf.control_dependencies([count.assign_add(1)]):
            return tf.tanh(tf.matmul(x, w))

    first = tf.cond(count < 1, counted, lambda: x * tf.reduce_sum(w))
    return size(tf.cond(size(first) > 0.2, lambda: first * first, lambda: -first))


def while_loop():
    x, w, table = data(2, 3), weights(3, 3), weights(4, 3)

    def inner(y):
        return tf.while_loop(
            lambda j, _: j < 2, lambda j, z: (j + 1, tf.tanh(tf.matmul(z, w))), [0, y]
        )[1]

    def body(i, y):
        return i + 1, tf.cond(i > 0, lambda: inner(y), lambda: y * 2) + tf.gather(table, i)

    return size(tf.while_loop(lambda i, _: i < 3, body, [0, x])[1])


def static_rnn():
    cell = tf.nn.rnn_cell.LSTMCell(3)
    return size(
        tf.nn.static_rnn(cell, tf.unstack(data(2, 3, 2), axis=1), dtype=tf.float32)[0][-1][:, 1:]
    )


def dynamic_rnn():
    outputs, state = tf.nn.dynamic_rnn(
        tf.nn.rnn_cell.GRUCell(3), data(2, 4, 2) * weights(2), [4, 2], dtype=tf.float32
    )
    return size(outputs) + size(state)


def dataset_in_memory():
    rows = tf.data.Dataset.from_tensor_slices(np.eye(4, dtype=np.float32)).map(lambda x: x * 2)
    once = tf.data.make_one_shot_iterator(rows.shuffle(1).repeat().batch(3).prefetch(1))
    again = tf.data.make_initializable_iterator(rows.batch(1))
    tf.add_to_collection(tf.GraphKeys.TABLE_INITIALIZERS, again.initializer)
    return size(tf.matmul(once.get_next() + again.get_next(), weights(4, 1)))


def dataset_tfrecord():
    path = os.path.join(sys.argv[3], "records")
    with tf.python_io.TFRecordWriter(path) as writer:
        for index in range(STEPS):
            feature = {"raw": {"bytes_list": {"value": [bytes([index, 2])]}}}
            writer.write(tf.train.Example(features={"feature": feature}).SerializeToString())

    def parse(record):
        raw = tf.parse_single_example(record, {"raw": tf.FixedLenFeature([], tf.string)})["raw"]
        return tf.cast(tf.decode_raw(raw, tf.uint8), tf.float32)

    batch = tf.data.make_one_shot_iterator(tf.data.TFRecordDataset(path).map(parse)).get_next()
    return size(batch * weights(2))


def plain(build, optimizer="GradientDescent"):
    def train(target, config):
        loss = build()
        updater = OPTIMIZERS[optimizer]()
        gradients = updater.compute_gradients(loss, gate_gradients=updater.GATE_GRAPH)
        with tf.control_dependencies([loss, *tf.get_collection(tf.GraphKeys.UPDATE_OPS)]):
            step = updater.apply_gradients(gradients)
        with tf.Session(target, config=config) as session:
            session.run([tf.global_variables_initializer(), tf.tables_initializer()])
            return [session.run([loss, step])[0] for _ in range(STEPS)]

    return train


def monitored(target, config, replicas=False):
    """Saves and summarises, stops, and goes on from the checkpoint."""
    loss, optimizer, hooks = linear_regression(), OPTIMIZERS["Adam"](), []
    if replicas:
        loss += embedding()
        optimizer = tf.train.SyncReplicasOptimizer(optimizer, 1, 1)
        hooks.append(optimizer.make_session_run_hook(True, num_tokens=0))
    with tf.control_dependencies([loss]):
        step = optimizer.minimize(loss, tf.train.get_or_create_global_step())
    (
        tf.summary.scalar("loss", loss),
        tf.summary.histogram("x", data(4)),
        tf.summary.text("t", tf.constant("t")),
    )
    tf.summary.image("image", data(1, 2, 2, 1))
    folder, losses = os.path.join(sys.argv[3], f"run-{replicas}-{bool(target)}"), []
    scaffold = tf.train.Scaffold()
    for _ in range(1 if replicas else 2):
        with tf.train.MonitoredTrainingSession(
            target,
            checkpoint_dir=folder,
            scaffold=scaffold,
            hooks=hooks,
            config=config,
            stop_grace_period_secs=5,
        ) as session:
            losses += [session.run([loss, step])[0] for _ in range(STEPS)]
    return losses


def other_calls(target, config):
    """Callables, partial runs, errors and the list of devices."""
    a, b, count = tf.placeholder(tf.float32), tf.placeholder(tf.float32), tf.Variable(0.0)
    first = a + count.assign_add(1)
    second = first * b
    with tf.Session(target, config=config) as session:
        session.run(count.initializer)
        handle = session.partial_run_setup([first, second], [a, b])
        results = [
            session.partial_run(handle, first, {a: 1}),
            session.partial_run(handle, second, {b: 3}),
        ]
        results += session._make_callable_from_options(
            CallableOptions(feed=[a.name], fetch=[first.name])
        )(np.float32(5))
        try:
            session.run(second)
        except tf.errors.InvalidArgumentError:
            results.append(-1)
        return [*results, session.list_devices()[0].device_type == "CPU"]


MODELS = {
    **{f"mlp_{name}": plain(mlp, name) for name in OPTIMIZERS},
    **{f"embedding_{name}": plain(embedding, name) for name in OPTIMIZERS},
    "embedding_partitioned": plain(partial(embedding, tf.fixed_size_partitioner(2)), "Adagrad"),
    **{
        build.__name__: plain(build)
        for build in (
            linear_regression,
            cnn_dropout_batchnorm,
            sparse_tensor,
            cond,
            while_loop,
            static_rnn,
            dynamic_rnn,
            dataset_in_memory,
            dataset_tfrecord,
        )
    },
    "monitored_training_session": monitored,
    "sync_replicas": partial(monitored, replicas=True),
    "other_calls": other_calls,
}


def losses(train, target):
    config = tf.ConfigProto(isolate_session_state=True, operation_timeout_in_ms=120_000)
    config.graph_options.rewrite_options.disable_meta_optimizer = not target  # only for speed
    placer = tf.train.replica_device_setter(ps_tasks=2, worker_device="/job:worker")
    with tf.Graph().as_default(), tf.device(placer if target else None):
        random.seed(1)  # which is where the layers take their seeds from
        tf.set_random_seed(1)
        try:
            return [float(loss) for loss in train(target, config)]
        except tf.errors.OpError as error:
            return f"{type(error).__name__}: {error.message[-400:]}"


def main():
    target, mode = sys.argv[1:3]
    tf.logging.set_verbosity(tf.logging.ERROR)
    (tf.disable_v2_behavior if mode == "reference" else tf.disable_eager_execution)()
    names = sys.argv[4:] or MODELS
    print(
        json.dumps({name: [losses(MODELS[name], each) for each in (target, "")] for name in names})
    )


if __name__ == "__main__":
    main()
