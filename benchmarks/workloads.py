"""Times one training step of a TF1 model, on tfmini or on TensorFlow, and prints one JSON line.

    python workloads.py tfmini mlp
    python workloads.py tensorflow wide_deep --mode ps --xla

Modes: `local` is one process; `ps` puts the variables in a second one; `remote` also moves the
worker out, so that this process is only a client. Inputs and initial values come from a seeded
NumPy generator, so both frameworks must report the same loss.
"""

import argparse
import importlib
import itertools
import json
import resource
import socket
import statistics
import subprocess
import sys
import time

import numpy as np

BATCHES = 4  # feeds rotate, so no step can reuse the work of the one before
CHECKED_STEPS = 10


class Model:
    """What a workload builds with: seeded variables, and placeholders that bring their own data."""

    def __init__(self, tf):
        self.tf, self.rng = tf, np.random.default_rng(0)
        self.feeds = [{} for _ in range(BATCHES)]

    def weights(self, *shape, scale=None):
        scale = np.prod(shape[:-1]) ** -0.5 if scale is None else scale
        values = self.rng.standard_normal(shape, np.float32) * np.float32(scale)
        return self.tf.Variable(values)

    def input(self, draw):
        batches = [draw() for _ in self.feeds]
        placeholder = self.tf.placeholder(batches[0].dtype, [None, *batches[0].shape[1:]])
        for feed, batch in zip(self.feeds, batches):
            feed[placeholder] = batch
        return placeholder

    def floats(self, *shape):
        return self.input(lambda: self.rng.standard_normal(shape, np.float32))

    def ints(self, below, *shape):
        return self.input(lambda: self.rng.integers(below, size=shape))

    def dense(self, x, inputs, outputs):
        product = self.tf.matmul(x, self.weights(inputs, outputs))
        return self.tf.nn.bias_add(product, self.weights(outputs, scale=0))

    def classify(self, logits, batch, classes):
        losses = self.tf.nn.sparse_softmax_cross_entropy_with_logits(
            labels=self.ints(classes, batch), logits=logits
        )
        return self.tf.reduce_mean(losses)


def linear(tf, m):
    error = m.dense(m.floats(17, 1), 1, 1) - m.floats(17, 1)
    loss = tf.reduce_sum(tf.pow(error, 2)) / (2 * 17)
    return loss, tf.train.GradientDescentOptimizer(0.01).minimize(loss)


def mlp(tf, m):
    x = tf.nn.relu(m.dense(m.floats(128, 784), 784, 512))
    x = tf.nn.relu(m.dense(x, 512, 256))
    loss = m.classify(m.dense(x, 256, 10), 128, 10)
    return loss, tf.train.AdamOptimizer(1e-3).minimize(loss)


def cnn(tf, m):
    x = m.floats(64, 28, 28, 1)
    for inputs, outputs in [(1, 32), (32, 64)]:
        x = tf.nn.conv2d(x, m.weights(5, 5, inputs, outputs), [1, 1, 1, 1], "SAME")
        x = tf.nn.relu(tf.nn.bias_add(x, m.weights(outputs, scale=0)))
        x = tf.nn.max_pool(x, [1, 2, 2, 1], [1, 2, 2, 1], "SAME")
    x = tf.nn.relu(m.dense(tf.reshape(x, [-1, 7 * 7 * 64]), 7 * 7 * 64, 256))
    loss = m.classify(m.dense(x, 256, 10), 64, 10)
    return loss, tf.train.MomentumOptimizer(1e-3, 0.9).minimize(loss)


def lstm(tf, m):
    kernel, bias = m.weights(64 + 128, 4 * 128), m.weights(4 * 128, scale=0)
    h = c = tf.zeros([32, 128])
    for x in tf.unstack(m.floats(32, 20, 64), axis=1):
        i, j, f, o = tf.split(tf.matmul(tf.concat([x, h], 1), kernel) + bias, 4, axis=1)
        c = c * tf.sigmoid(f + 1.0) + tf.sigmoid(i) * tf.tanh(j)
        h = tf.tanh(c) * tf.sigmoid(o)
    loss = m.classify(m.dense(h, 128, 10), 32, 10)
    return loss, tf.train.RMSPropOptimizer(1e-2).minimize(loss)


def wide_deep(tf, m, rows=1_000_000):
    ids = m.input(lambda: m.rng.zipf(1.2, (512, 26)) * 2654435761 % rows)
    clicks = m.input(lambda: m.rng.integers(2, size=(512, 1)).astype(np.float32))
    wide = m.weights(rows, 1, scale=0)
    x = tf.reshape(tf.nn.embedding_lookup(m.weights(rows, 16, scale=0.05), ids), [-1, 26 * 16])
    x = tf.nn.relu(m.dense(tf.nn.relu(m.dense(x, 26 * 16, 128)), 128, 64))
    logits = m.dense(x, 64, 1) + tf.reduce_sum(tf.nn.embedding_lookup(wide, ids), axis=1)
    loss = tf.reduce_mean(tf.nn.sigmoid_cross_entropy_with_logits(labels=clicks, logits=logits))
    deep = [v for v in tf.trainable_variables() if v is not wide]
    return loss, tf.group(
        *_apply_together(
            tf,
            loss,
            (tf.train.FtrlOptimizer(0.05), [wide]),
            (tf.train.AdagradOptimizer(0.05), deep),
        )
    )


def _apply_together(tf, loss, *parts):
    gradients = [optimizer.compute_gradients(loss, variables) for optimizer, variables in parts]
    ready = [getattr(g, "values", g) for pairs in gradients for g, _ in pairs]
    with tf.control_dependencies(ready):
        return [part[0].apply_gradients(pairs) for part, pairs in zip(parts, gradients)]


def transfer(tf, m):
    """64 MiB of weights go to the worker, and as much gradient comes back."""
    loss = tf.reduce_mean(tf.square(tf.matmul(m.floats(2, 4096), m.weights(4096, 4096))))
    return loss, tf.train.GradientDescentOptimizer(0.1).minimize(loss)


WORKLOADS = {f.__name__: f for f in (linear, mlp, cnn, lstm, wide_deep, transfer)}


def load(framework):
    if framework == "tfmini":
        return importlib.import_module("tfmini")
    tf = importlib.import_module("tensorflow").compat.v1
    tf.disable_v2_behavior()
    return tf


def free_address():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return f"127.0.0.1:{probe.getsockname()[1]}"


def start_task(framework, cluster, job):
    """The task lives until its standard input closes, so it cannot outlive this process."""
    command = [sys.executable, sys.argv[0], framework, "--serve", job, json.dumps(cluster)]
    return subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)


def time_steps(session, loss, train, feeds, seconds):
    feeds, times = itertools.cycle(feeds), []

    def step():
        feed, start = next(feeds), time.perf_counter()
        value, _ = session.run([loss, train], feed)
        times.append(time.perf_counter() - start)
        return float(value)

    def keep_stepping():
        end = time.perf_counter() + seconds
        while time.perf_counter() < end:
            step()

    checked = [step() for _ in range(CHECKED_STEPS)][-1]
    keep_stepping()
    first, slowest, early = times[0], max(times), list(times)
    times.clear()
    keep_stepping()
    return {
        "step_s": statistics.median(times),
        "first_s": first,
        "slowest_s": slowest,
        "loss": checked,
        "steps_per_s": (len(early) + len(times)) / sum(early + times),  # compilation included
    }


def main(workloads=WORKLOADS):
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("framework", choices=["tfmini", "tensorflow"])
    parser.add_argument("workload", nargs="?", choices=workloads)
    parser.add_argument("--mode", choices=["local", "ps", "remote"], default="local")
    parser.add_argument("--xla", action="store_true", help="TensorFlow only: compile with XLA")
    parser.add_argument("--seconds", type=float, default=2, help="of warm-up, and again of timing")
    parser.add_argument("--serve", nargs=2, help=argparse.SUPPRESS)
    args = parser.parse_args()

    if args.serve:
        tf = load(args.framework)
        _server = tf.train.Server(tf.train.ClusterSpec(json.loads(args.serve[1])), args.serve[0], 0)
        print("up", flush=True)
        sys.stdin.read()
        return

    cluster = {"ps": [free_address()], "worker": [free_address()]}
    jobs = {"local": [], "ps": ["ps"], "remote": ["ps", "worker"]}[args.mode]
    tasks = [start_task(args.framework, cluster, job) for job in jobs]
    tf, target, device = load(args.framework), "", None
    for task in tasks:
        task.stdout.readline()
    if jobs:
        spec, target = tf.train.ClusterSpec(cluster), f"grpc://{cluster['worker'][0]}"
        device = tf.train.replica_device_setter(cluster=spec, worker_device="/job:worker/task:0")
    if args.mode == "ps":
        server = tf.train.Server(spec, "worker", 0)
        target = server.target

    model, config = Model(tf), tf.ConfigProto()
    if args.xla:
        config.graph_options.optimizer_options.global_jit_level = tf.OptimizerOptions.ON_1
        config.graph_options.optimizer_options.cpu_global_jit = True
    with tf.device(device):
        loss, train = workloads[args.workload](tf, model)
    with tf.Session(target, config=config) as session:
        session.run(tf.global_variables_initializer())
        result = time_steps(session, loss, train, model.feeds, args.seconds)
    result["peak_mb"] = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss // 1024
    print(json.dumps(result), flush=True)
    for task in tasks:
        task.kill()


if __name__ == "__main__":
    main()
