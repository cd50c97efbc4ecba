"""Measures what a steady step's time does not show. Run it under scripts/loopback-only.

python -m benchmarks.speed.cliffs [start] [rows] [sharing]
"""

import argparse
import json
import statistics
import subprocess
import sys
import time

import tfmini as tf
from benchmarks.speed import compare, measure
from benchmarks.speed.models.builder import Model
from benchmarks.speed.models.fixed_shapes import mlp


def step_time(workload: str, mode: str) -> float:
    return compare.tfmini_side([workload, "--mode", mode], {}).run()["step_s"]


def start(seconds: float) -> None:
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


def rows(seconds: float) -> None:
    for mode in ("local", "ps"):
        small, large = step_time("wide_deep", mode), step_time("wide_deep_10m", mode)
        print(f"rows {mode}: ten times the rows take {large / small:.2f}x the time")


def start_task(cluster: str, job: str, index: int, seconds: float) -> subprocess.Popen[str]:
    arguments = [f"--seconds={seconds}", "--task", cluster, job, str(index)]
    command = [sys.executable, "-m", "benchmarks.speed.cliffs", *arguments]
    return subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)


def run_task(cluster: str, job: str, index: int, seconds: float) -> None:
    """A worker trains for a while to warm up, and then counts its steps from a common start."""
    spec = tf.train.ClusterSpec(json.loads(cluster))
    server = tf.train.Server(spec, job, index)
    if job == "ps":
        sys.stdin.read()
        return
    model = Model(tf)
    with tf.device(
        tf.train.replica_device_setter(cluster=spec, worker_device=f"/job:worker/task:{index}")
    ):
        _, train = mlp(tf, model)
    with tf.Session(server.target) as session:
        session.run(tf.global_variables_initializer())
        for _ in range(300):
            session.run(train, model.feeds[0])
        print("ready", flush=True)
        sys.stdin.readline()
        steps, end = 0, time.perf_counter() + seconds
        while time.perf_counter() < end:
            session.run(train, model.feeds[0])
            steps += 1
    print(steps / seconds)


def sharing(seconds: float) -> None:
    """Asynchronous `mlp` workers and a ps, all on this machine's cores."""
    for count in (1, 4):
        addresses = [measure.free_address() for _ in range(count + 1)]
        cluster = json.dumps({"ps": addresses[:1], "worker": addresses[1:]})
        ps = start_task(cluster, "ps", 0, 0)
        workers = [start_task(cluster, "worker", i, seconds) for i in range(count)]
        for worker in workers:
            assert worker.stdout
            worker.stdout.readline()
        for worker in workers:
            print(file=worker.stdin, flush=True)
        rate = sum(float(worker.communicate()[0].split()[-1]) for worker in workers)
        print(f"sharing: {count} workers make {rate:.0f} steps a second")
        ps.communicate()


def main() -> None:
    checks = {check.__name__: check for check in (start, rows, sharing)}
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("checks", nargs="*", metavar="CHECK", default=list(checks))
    parser.add_argument("--seconds", type=float, default=5, help="of counting steps, for sharing")
    parser.add_argument("--task", nargs=3, help=argparse.SUPPRESS)  # given to the children
    args = parser.parse_args()
    if args.task:
        run_task(args.task[0], args.task[1], int(args.task[2]), args.seconds)
        return
    for name in args.checks:
        checks[name](args.seconds)


if __name__ == "__main__":
    main()
