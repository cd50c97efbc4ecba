"""Measures what a steady step's time does not show. Run it under scripts/loopback-only.

python cliffs.py [start] [cold] [shapes] [rows] [sharing]
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import compare
import more_workloads
import numpy as np
import workloads

SCRIPT = str(Path(__file__).with_name("more_workloads.py"))


def timed(framework, *arguments, **env):
    return compare.measure([sys.executable, SCRIPT, framework, *map(str, arguments)], env)


def in_new_process(function, *arguments, **env):
    command = [sys.executable, __file__, "--inside", function.__name__, *map(str, arguments)]
    return subprocess.Popen(
        command, env=os.environ | env, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
    )


def result_of(process):
    return json.loads(process.communicate()[0].splitlines()[-1])


def start(seconds):
    """From a new process to the first local result."""
    program = "import tfmini as tf; tf.Session().run(tf.constant(2.0) * tf.random_uniform([2]))"
    times = []
    for _ in range(5):
        begun = time.perf_counter()
        subprocess.run([sys.executable, "-c", program], check=True)
        times.append(time.perf_counter() - begun)
    print(f"start: {min(times):.2f} s to the first result, Python's own start included")


def cold(seconds):
    """Steps in a whole run with an empty cache, against TensorFlow's best steady rate."""
    for name in ("linear", "mlp", "cnn", "lstm", "wide_deep"):
        with tempfile.TemporaryDirectory() as cache:
            ours = timed("tfmini", name, "--seconds", seconds / 2, TFMINI_CACHE_DIR=cache)
        best = min(
            timed("tensorflow", name, "--seconds", 0.5, *flags, **env)["step_s"]
            for env, flags in compare.SETTINGS.values()
        )
        print(
            f"cold {name}: {ours['steps_per_s'] * best:.2f}x TensorFlow's steps in {seconds:g} s; "
            f"first step {ours['first_s'] * 1e3:.0f} ms, slowest {ours['slowest_s']:.2f} s"
        )


def _vary_batch(name, seconds):
    """Two sessions take turns at the same batches, so that the machine's noise falls on both."""
    import tfmini as tf

    model, rng = workloads.Model(tf), np.random.default_rng(0)
    loss, train = more_workloads.WORKLOADS[name](tf, model)
    spent = {}
    for _ in range(2):
        session = tf.Session()
        session.run(tf.global_variables_initializer())
        spent[session] = 0.0
        os.environ["TFMINI_JIT"] = "0"  # for the second
    rows = len(next(iter(model.feeds[0].values())))
    while max(spent.values()) < float(seconds):
        sizes = rng.integers(1, rows + 1, 10)
        feeds = [{key: value[:size] for key, value in model.feeds[0].items()} for size in sizes]
        for session in spent:
            begun = time.perf_counter()
            for feed in feeds:
                session.run([loss, train], feed)
            spent[session] += time.perf_counter() - begun
    usual, plain = spent.values()
    return plain / usual


def shapes(seconds):
    """A batch size drawn anew for every step, with an empty cache, against never compiling."""
    for name in ("linear", "mlp", "cnn", "wide_deep", "gru_scan"):
        with tempfile.TemporaryDirectory() as cache:
            run = in_new_process(_vary_batch, name, seconds / 3, TFMINI_CACHE_DIR=cache)
            print(f"shapes {name}: {result_of(run):.2f}x the speed of TFMINI_JIT=0")


def rows(seconds):
    for mode in ("local", "ps"):
        small, large = (
            timed("tfmini", n, "--mode", mode)["step_s"] for n in ("wide_deep", "wide_deep_10m")
        )
        print(f"rows {mode}: ten times the rows take {large / small:.2f}x the time")


def _task(cluster, job, index, seconds):
    """A worker trains for a while to warm up, and then counts its steps from a common start."""
    import tfmini as tf

    spec = tf.train.ClusterSpec(json.loads(cluster))
    server = tf.train.Server(spec, job, int(index))
    if job == "ps":
        return sys.stdin.read()
    model = workloads.Model(tf)
    with tf.device(
        tf.train.replica_device_setter(cluster=spec, worker_device=f"/job:worker/task:{index}")
    ):
        _, train = workloads.mlp(tf, model)
    with tf.Session(server.target) as session:
        session.run(tf.global_variables_initializer())
        for _ in range(300):
            session.run(train, model.feeds[0])
        print("ready", flush=True)
        sys.stdin.readline()
        steps, end = 0, time.perf_counter() + float(seconds)
        while time.perf_counter() < end:
            session.run(train, model.feeds[0])
            steps += 1
    return steps / float(seconds)


def sharing(seconds):
    """Asynchronous `mlp` workers and a ps, all on this machine's cores."""
    for count in (1, 4):
        addresses = [workloads.free_address() for _ in range(count + 1)]
        cluster = json.dumps({"ps": addresses[:1], "worker": addresses[1:]})
        ps = in_new_process(_task, cluster, "ps", 0, 0)
        workers = [in_new_process(_task, cluster, "worker", i, seconds / 6) for i in range(count)]
        for worker in workers:
            worker.stdout.readline()
        for worker in workers:
            print(file=worker.stdin, flush=True)
        print(f"sharing: {count} workers make {sum(map(result_of, workers)):.0f} steps a second")
        ps.communicate()


def main():
    if sys.argv[1:2] == ["--inside"]:
        print(json.dumps(globals()[sys.argv[2]](*sys.argv[3:])), flush=True)
        return
    checks = {check.__name__: check for check in (start, cold, shapes, rows, sharing)}
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("checks", nargs="*", metavar="CHECK", default=list(checks))
    parser.add_argument("--seconds", type=float, default=30, help="of a cold run; others scale")
    args = parser.parse_args()
    for name in args.checks:
        checks[name](args.seconds)


if __name__ == "__main__":
    main()
