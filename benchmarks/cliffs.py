"""Measures what a steady step's time does not show. Run it under scripts/loopback-only.

python cliffs.py [start] [rows] [sharing]
"""

import argparse
import json
import statistics
import subprocess
import sys
import time

import compare
import measure
import workloads


def step_time(workload, mode):
    command = [sys.executable, measure.__file__, "tfmini", workload, "--mode", mode]
    return compare.run(command, {})["step_s"]


def in_new_process(function, *arguments):
    command = [sys.executable, __file__, "--inside", function.__name__, *map(str, arguments)]
    return subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)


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
    print(
        f"start: {statistics.median(times):.2f} s to the first result, Python's own start included"
    )


def rows(seconds):
    for mode in ("local", "ps"):
        small, large = step_time("wide_deep", mode), step_time("wide_deep_10m", mode)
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
        addresses = [measure.free_address() for _ in range(count + 1)]
        cluster = json.dumps({"ps": addresses[:1], "worker": addresses[1:]})
        ps = in_new_process(_task, cluster, "ps", 0, 0)
        workers = [in_new_process(_task, cluster, "worker", i, seconds) for i in range(count)]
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
    checks = {check.__name__: check for check in (start, rows, sharing)}
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("checks", nargs="*", metavar="CHECK", default=list(checks))
    parser.add_argument("--seconds", type=float, default=5, help="of counting steps, for sharing")
    args = parser.parse_args()
    for name in args.checks:
        checks[name](args.seconds)


if __name__ == "__main__":
    main()
