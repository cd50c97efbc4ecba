"""Loads a cluster for a long time, and fails if a task's memory, threads or descriptors grow.

    python -m benchmarks.chaos.soak clients  [--seconds 300] [--clients 32]
    python -m benchmarks.chaos.soak training [--seconds 3600]

`clients` has each of many processes open a session, train a little and close it, over and over.
`training` is one job of two workers and two ps, with checkpoints and summaries.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

import tfmini as tf
from benchmarks.checkouts import python_path
from benchmarks.usage import Usage, growth, usage
from tfmini_tools.launcher.local_cluster import LocalCluster

SAMPLES = 40
SLACK = {"MB": 20, "threads": 8, "descriptors": 8}
STEPS_A_SESSION = 50
ROWS, BATCH = 100_000, 64


def build_model(rows: int) -> tuple[tf.Tensor, tf.Tensor, tf.Operation]:
    """The ids to feed, the loss and the step of a small network on a sharded table."""
    ids = tf.placeholder(tf.int64, [None, 4])
    table = tf.get_variable("table", [rows, 16], partitioner=tf.fixed_size_partitioner(2))
    features = tf.reshape(tf.nn.embedding_lookup(table, ids), [-1, 64])
    logits = tf.layers.dense(tf.nn.dropout(tf.layers.dense(features, 64, tf.nn.relu), 0.9), 2)
    loss = tf.losses.sparse_softmax_cross_entropy(ids[:, 0] % 2, logits)
    step = tf.train.AdagradOptimizer(0.1).minimize(loss, tf.train.get_or_create_global_step())
    return ids, loss, step


def client_graph(worker: int) -> tuple[tf.Tensor, tf.Tensor, tf.Operation]:
    tf.reset_default_graph()
    with tf.device(tf.train.replica_device_setter(2, worker_device=f"/job:worker/task:{worker}")):
        return build_model(1000)


def run_client(target: str, number: int, stop: Path) -> None:
    rng, sessions = np.random.default_rng(number), 0
    while not (sessions and stop.exists()):
        ids, _, step = client_graph(number % 2)
        with tf.Session(target) as session:
            for _ in range(STEPS_A_SESSION):
                session.run(step, {ids: rng.integers(1000, size=(BATCH, 4))})
        sessions += 1
    print(sessions)


def run_task(folder: Path) -> None:
    config = json.loads(os.environ["TF_CONFIG"])
    job, index = config["task"]["type"], config["task"]["index"]
    server = tf.train.Server(config["cluster"], job, index)
    (folder / f"{job}{index}.pid").write_text(str(os.getpid()))
    if job == "ps":
        server.join()
        return
    with tf.device(tf.train.replica_device_setter(2, worker_device=f"/job:worker/task:{index}")):
        ids, loss, step = build_model(ROWS)
        tf.summary.scalar("loss", loss)
        tf.summary.histogram("kernel", tf.trainable_variables("dense/kernel")[0])
    rng = np.random.default_rng(index)
    with tf.train.MonitoredTrainingSession(
        server.target, index == 0, str(folder / "run"), save_checkpoint_secs=10
    ) as session:
        (folder / f"{job}{index}.training").touch()
        while not (folder / "stop").exists():
            session.run(step, {ids: rng.integers(ROWS, size=(BATCH, 4))})


def watch(pids: list[int], seconds: float) -> list[str]:
    """Compares the peaks of the second quarter, when all is warm, with those of the last."""
    samples = []
    for number in range(1, SAMPLES + 1):
        time.sleep(seconds / SAMPLES)
        samples.append(usage(pids))
        print(f"{number * seconds / SAMPLES:6.0f} s  {samples[-1]}", file=sys.stderr, flush=True)

    def peak(part: list[Usage]) -> Usage:
        return {name: np.max([each[name] for each in part], axis=0).tolist() for name in SLACK}

    warm, last = peak(samples[SAMPLES // 4 : SAMPLES // 2]), peak(samples[-SAMPLES // 4 :])
    print(f"second quarter: {warm}\nlast quarter:   {last}")
    return growth(warm, last, SLACK)


def clients(args: argparse.Namespace, folder: Path) -> list[str]:
    with LocalCluster({"master": 1, "worker": 2, "ps": 2}) as cluster:
        target = f"grpc://{cluster.start().address('master')}"
        client_graph(0)
        with tf.Session(target) as session:
            session.run(tf.global_variables_initializer())
            command = [sys.executable, "-m", "benchmarks.chaos.soak", "clients"]
            command += [f"--folder={folder}", "--client"]
            started = [
                subprocess.Popen([*command, target, str(number)], stdout=subprocess.PIPE)
                for number in range(args.clients)
            ]
            try:
                failures = watch([task.pid for task in cluster.processes.values()], args.seconds)
            finally:
                (folder / "stop").touch()
                outputs = [client.communicate()[0] for client in started]
            steps = session.run(tf.train.get_global_step())
    if any(client.returncode for client in started):
        return [*failures, "a client failed"]
    sessions = sum(map(int, outputs))
    print(f"{args.clients} clients ran {steps:,} steps in {sessions:,} sessions")
    return failures if steps == sessions * STEPS_A_SESSION else [*failures, "steps were miscounted"]


def training(args: argparse.Namespace, folder: Path) -> list[str]:
    launch = [sys.executable, "-m", "tfmini", "launch", "--workers=2", "--ps=2", "--max-restarts=0"]
    command = [*launch, __file__, "training", f"--folder={folder}"]
    with subprocess.Popen(command, env=os.environ | python_path()) as job:
        try:
            while job.poll() is None and len(list(folder.glob("*.training"))) < 2:
                time.sleep(0.1)
            pids = [int(path.read_text()) for path in sorted(folder.glob("*.pid"))]
            failures = watch([job.pid, *pids], args.seconds)
        finally:
            (folder / "stop").touch()
    steps = tf.train.load_variable(str(folder / "run"), "global_step")
    print(f"the last checkpoint is of step {steps:,}")
    return [*failures, f"the job exited with {job.returncode}"] if job.returncode else failures


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("load", choices=["clients", "training"])
    parser.add_argument("--seconds", type=float)
    parser.add_argument("--clients", type=int, default=32)
    parser.add_argument("--folder", type=Path, help=argparse.SUPPRESS)  # given to the children
    parser.add_argument("--client", nargs=2, help=argparse.SUPPRESS)
    args = parser.parse_args()
    if args.client:
        run_client(args.client[0], int(args.client[1]), args.folder / "stop")
    elif args.folder:
        run_task(args.folder)
    else:
        load, usual = {"clients": (clients, 300), "training": (training, 3600)}[args.load]
        args.seconds = args.seconds or usual
        with tempfile.TemporaryDirectory() as folder:
            sys.exit("\n".join(load(args, Path(folder))) or None)


if __name__ == "__main__":
    main()
