"""Two worker processes train one network on real digits, through a parameter server.

    python examples/mnist_mlp_cluster.py

This process is the ps. Each worker builds its own copy of the graph, and trains on its own half
of the digits without waiting for the other.
"""

import multiprocessing
from concurrent.futures import ProcessPoolExecutor

import digits
import numpy as np
from ports import free_addresses

import tfmini as tf

WORKERS, BATCH, STEPS = 2, 64, 400
PS = "/job:ps/task:0"

Jobs = dict[str, list[str]]


class Model:
    """The variables live on the ps, and everything else runs on `device`."""

    def __init__(self, device: str) -> None:
        self.config = tf.ConfigProto(device_filters=[PS, device])  # waits for no other task
        tf.set_random_seed(1)
        with tf.device(tf.train.replica_device_setter(1, worker_device=device)):
            self.pixels = tf.placeholder(tf.float32, [None, 784])
            self.labels = tf.placeholder(tf.int64, [None])
            logits = tf.layers.dense(tf.layers.dense(self.pixels, 128, tf.nn.relu), 10)
            self.loss = tf.losses.sparse_softmax_cross_entropy(self.labels, logits)
            self.steps_taken = tf.train.get_or_create_global_step()
            self.step = tf.train.AdamOptimizer(0.002).minimize(self.loss, self.steps_taken)
            is_right = tf.equal(tf.argmax(logits, 1), self.labels)
            self.accuracy = tf.reduce_mean(tf.cast(is_right, tf.float32))

    def feeds(self, batch: digits.Digits) -> dict[tf.Tensor, object]:
        return {self.pixels: batch.pixels, self.labels: batch.labels}


def work(jobs: Jobs, index: int, share: digits.Digits) -> list[str]:
    """Trains in a process of its own. Returns the nodes that ran compiled in its last step."""
    rng, metadata = np.random.default_rng(index), tf.RunMetadata()
    with tf.Graph().as_default(), tf.train.Server(jobs, "worker", index) as server:
        model = Model(f"/job:worker/task:{index}")
        with tf.Session(server.target, config=model.config) as session:
            for count in range(1, STEPS + 1):
                loss, _ = session.run(
                    [model.loss, model.step],
                    model.feeds(share.batch(rng, BATCH)),
                    run_metadata=metadata if count == STEPS else None,
                )
                if count % 100 == 0:
                    print(f"worker {index}, step {count}: loss {loss:.3f}", flush=True)
    return list(metadata.compiled_nodes)


def main() -> tuple[float, list[list[str]]]:
    """Returns the held-out accuracy, and the nodes that ran compiled for each worker."""
    train, held_out = digits.load()
    shares = [
        digits.Digits(train.pixels[i::WORKERS], train.labels[i::WORKERS]) for i in range(WORKERS)
    ]
    ps, *workers = free_addresses(1 + WORKERS)
    jobs = {"ps": [ps], "worker": workers}
    model = Model(PS)
    with (
        tf.train.Server(jobs, "ps", 0) as server,
        tf.Session(server.target, config=model.config) as session,
    ):
        session.run(tf.global_variables_initializer())
        with ProcessPoolExecutor(WORKERS, multiprocessing.get_context("spawn")) as pool:
            compiled = list(pool.map(work, [jobs] * WORKERS, range(WORKERS), shares))
        steps, accuracy = session.run([model.steps_taken, model.accuracy], model.feeds(held_out))
    print(f"{len(compiled[0])} nodes of a step ran compiled")
    print(f"after {steps} steps, held-out accuracy {accuracy:.3f}")
    return float(accuracy), compiled


if __name__ == "__main__":
    main()
