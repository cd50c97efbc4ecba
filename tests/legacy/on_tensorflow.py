"""Runs programs on real TensorFlow: `python on_tensorflow.py FOLDER PROGRAM...`.

Each one runs in FOLDER/NAME and prints to FOLDER/NAME.txt. TensorFlow 2 has no `contrib`, so the
parts that the programs use are written here with `compat.v1`, and nothing of tfmini's.
"""

import builtins
import contextlib
import functools
import gzip
import importlib
import os
import runpy
import sys
from pathlib import Path
from types import SimpleNamespace

import numpy as np

os.environ.update(TF_USE_LEGACY_KERAS="1", TF_CPP_MIN_LOG_LEVEL="3", TF_ENABLE_ONEDNN_OPTS="0")
tf = importlib.import_module("tensorflow").compat.v1
tf.disable_v2_behavior()
tf.logging.set_verbosity(tf.logging.ERROR)

DEFAULTS = {}


def scoped(function):
    @functools.wraps(function)
    def call(*args, **kwargs):
        return function(*args, **{**DEFAULTS.get(call, {}), **kwargs})

    return call


@contextlib.contextmanager
def arg_scope(functions, **kwargs):
    before = dict(DEFAULTS)
    DEFAULTS.update({each: {**before.get(each, {}), **kwargs} for each in functions})
    yield
    DEFAULTS.clear()
    DEFAULTS.update(before)


def weighted(product, shape, default_name, activation_fn=tf.nn.relu, scope=None, **options):
    with tf.variable_scope(scope, default_name):
        start = options.get("weights_initializer", tf.glorot_uniform_initializer())
        penalty = options.get("weights_regularizer")
        y = product(tf.get_variable("weights", shape, initializer=start, regularizer=penalty))
        if "normalizer_fn" in options:
            y = options["normalizer_fn"](y, **options["normalizer_params"])
        else:
            y += tf.get_variable("biases", shape[-1:], initializer=tf.zeros_initializer())
        return activation_fn(y) if activation_fn else y


@scoped
def fully_connected(x, size, *args, **options):
    shape = [x.shape[1], size]
    return weighted(lambda w: tf.matmul(x, w), shape, "fully_connected", *args, **options)


@scoped
def conv2d(x, size, window, stride=1, **options):
    shape = [*np.broadcast_to(window, 2), x.shape[3], size]
    return weighted(lambda w: tf.nn.conv2d(x, w, stride, "SAME"), shape, "Conv", **options)


def batch_norm(x, is_training, decay):
    options = {"momentum": decay, "scale": False, "training": is_training}
    return tf.layers.batch_normalization(x, name="BatchNorm", **options)


def sequence_loss(logits, targets, weights):
    return tf.losses.sparse_softmax_cross_entropy(targets, logits, weights)


def sequence_loss_by_example(logits, targets, weights):
    (scores,), (labels,), (weight,) = logits, targets, weights
    return tf.nn.sparse_softmax_cross_entropy_with_logits(labels=labels, logits=scores) * weight


def read_data_sets(folder, one_hot, validation_size):
    def read(kind):
        images, labels = (
            np.frombuffer(gzip.decompress(Path(folder, name).read_bytes()), np.uint8)
            for name in (f"{kind}-images-idx3-ubyte.gz", f"{kind}-labels-idx1-ubyte.gz")
        )
        return images[16:].reshape(-1, 784) / 255, np.eye(10)[labels[8:]]

    images, labels = (each[validation_size:] for each in read("train"))
    positions = iter(range(sys.maxsize))

    def next_batch(size, shuffle):
        rows = [next(positions) % len(labels) for _ in range(size)]
        return images[rows], labels[rows]

    test = SimpleNamespace(**dict(zip(("images", "labels"), read("t10k"))))
    return SimpleNamespace(train=SimpleNamespace(next_batch=next_batch), test=test)


def install_contrib():
    tables = importlib.import_module("tensorflow.python.ops.lookup_ops")
    layers = SimpleNamespace(
        arg_scope=arg_scope,
        batch_norm=batch_norm,
        conv2d=conv2d,
        embed_sequence=lambda ids, vocab_size, embed_dim: tf.nn.embedding_lookup(
            tf.get_variable("embeddings", [vocab_size, embed_dim]), ids
        ),
        flatten=tf.layers.flatten,
        fully_connected=fully_connected,
        l2_regularizer=lambda scale: lambda weights: scale * tf.nn.l2_loss(weights),
        max_pool2d=lambda x, window, scope: tf.layers.max_pooling2d(x, window, 2),
        xavier_initializer=tf.glorot_uniform_initializer,
    )
    cells = ("BasicLSTMCell", "GRUCell", "MultiRNNCell")
    tf.contrib = SimpleNamespace(
        distributions=tf.distributions,
        framework=tf.train,
        layers=layers,
        legacy_seq2seq=SimpleNamespace(sequence_loss_by_example=sequence_loss_by_example),
        lookup=SimpleNamespace(**{**vars(tables), "HashTable": tf.lookup.StaticHashTable}),
        rnn=SimpleNamespace(
            static_rnn=tf.nn.static_rnn, **{name: getattr(tf.nn.rnn_cell, name) for name in cells}
        ),
        seq2seq=SimpleNamespace(sequence_loss=sequence_loss),
        slim=layers,
    )
    loader = SimpleNamespace(input_data=SimpleNamespace(read_data_sets=read_data_sets))
    projector = importlib.import_module("tensorboard.plugins.projector")
    sys.modules.update(
        {
            "tensorflow.contrib": tf.contrib,
            "tensorflow.contrib.tensorboard.plugins": SimpleNamespace(projector=projector),
            "tensorflow.examples.tutorials.mnist": loader,
        }
    )
    sys.modules["tensorflow.python.framework"].graph_util = tf.graph_util


class OneNumber(np.ndarray):
    def __float__(self):
        return float(self.item())


def install_old_python():
    builtins.xrange, np.float, np.int = range, float, int
    run = tf.Session.run

    def run_as_in_2018(self, *args, **kwargs):
        value = run(self, *args, **kwargs)
        return value.view(OneNumber) if np.shape(value if hasattr(value, "ndim") else 0) else value

    tf.Session.run = run_as_in_2018


def order_updates():
    """TensorFlow lets a loss that is fetched beside its update see some of the new weights."""
    compute = tf.train.Optimizer.compute_gradients

    def after_the_loss(self, loss, *args, **kwargs):
        gradients, variables = zip(*compute(self, loss, *args, **kwargs))
        return list(zip(tf.tuple(gradients, control_inputs=[loss]), variables))

    tf.train.Optimizer.compute_gradients = after_the_loss


def main(folder, *programs):
    install_contrib()
    install_old_python()
    order_updates()

    def import_v1(name, *args):
        return tf if name == "tensorflow" else builtins.__import__(name, *args)

    for program in map(Path, programs):
        os.chdir(Path(folder, program.stem))
        tf.reset_default_graph()
        sys.argv = [str(program)]
        own = {"__builtins__": {**vars(builtins), "__import__": import_v1}}
        with (
            open(f"../{program.stem}.txt", "w") as output,
            contextlib.redirect_stdout(output),
            contextlib.suppress(SystemExit),
        ):
            runpy.run_path(str(program), own, "__main__")


if __name__ == "__main__":
    main(*sys.argv[1:])
