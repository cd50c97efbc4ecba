"""One script for every task of a cluster, which runs unchanged under each scheduler.

    tfmini launch --workers 2 --ps 1 examples/between_graph.py --checkpoints /tmp/spiral

The workers teach a network to tell two spirals apart. Kill any task while it runs: the launcher
starts it again, and training goes on from the last checkpoint. docs/deployment.md has the commands
for Ray, Kubernetes and Slurm.
"""

import argparse
import json
import os

import numpy as np
from numpy.typing import NDArray

import tfmini as tf

BATCH = 128
REPORT_STEPS = 1000


def spirals(rng: np.random.Generator, count: int) -> tuple[NDArray[np.float64], NDArray[np.int64]]:
    """Points, and the arm that each lies on."""
    arms, radii = rng.integers(2, size=count), rng.uniform(0.3, 2, count)
    angles = 3 * radii + np.pi * arms + rng.normal(0, 0.2, count)
    return np.stack([radii * np.cos(angles), radii * np.sin(angles)], axis=1), arms


def train(
    server: tf.train.Server, cluster: tf.train.ClusterSpec, index: int, args: argparse.Namespace
) -> None:
    device = f"/job:worker/task:{index}"
    tf.set_random_seed(1)
    with tf.device(tf.train.replica_device_setter(cluster=cluster, worker_device=device)):
        points, arms = tf.placeholder(tf.float32, [None, 2]), tf.placeholder(tf.int64, [None])
        hidden = tf.layers.dense(tf.layers.dense(points, 64, tf.nn.relu), 64, tf.nn.relu)
        logits = tf.layers.dense(hidden, 2)
        loss = tf.losses.sparse_softmax_cross_entropy(arms, logits)
        accuracy = tf.reduce_mean(tf.cast(tf.equal(tf.argmax(logits, 1), arms), tf.float32))
        global_step = tf.train.get_or_create_global_step()
        step = tf.train.AdamOptimizer(0.003).minimize(loss, global_step)

    rng = np.random.default_rng(index)
    with tf.train.MonitoredTrainingSession(
        server.target,
        is_chief=index == 0,  # the one that initializes, saves and restores
        checkpoint_dir=args.checkpoints,
        save_checkpoint_steps=args.save_steps,
        save_summaries_steps=None,
    ) as session:
        done = session.run(global_step)
        print(f"starting at step {done}")
        report_at = done + REPORT_STEPS
        while done < args.steps:
            if done >= report_at:
                print(f"{done} of {args.steps} steps done")
                report_at = done + REPORT_STEPS
            _, done = session.run(
                [step, global_step], dict(zip((points, arms), spirals(rng, BATCH)))
            )
        score = session.run(accuracy, dict(zip((points, arms), spirals(rng, 2000))))
        print(f"after step {done}, accuracy on new points {score:.3f}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--steps", type=int, default=5000, help="of all workers together")
    parser.add_argument("--checkpoints", help="a directory that every task can reach")
    parser.add_argument("--save-steps", type=int, default=1000, help="between checkpoints")
    args = parser.parse_args()
    if "TF_CONFIG" not in os.environ:
        parser.error("TF_CONFIG is not set; start this script with `tfmini launch`")

    config = json.loads(os.environ["TF_CONFIG"])
    cluster = tf.train.ClusterSpec(config["cluster"])
    job, index = config["task"]["type"], config["task"]["index"]
    server = tf.train.Server(cluster, job, index)
    if job == "ps":
        server.join()
    else:
        train(server, cluster, index, args)


if __name__ == "__main__":
    main()
