"""A wide-and-deep click model, whose tables are sharded over two parameter servers.

    python examples/wide_and_deep.py

It starts its own cluster. To use one from `tfmini cluster --ps 2`, pass that cluster's target.
The data is synthetic: users like items of their own taste, and some ads suit some countries.
"""

import sys

import numpy as np
from numpy.typing import NDArray
from ports import free_addresses

import tfmini as tf

USERS, ITEMS, TASTES, COUNTRIES, ADS = 300, 200, 4, 12, 20
BUCKETS, WIDTH, BATCH, STEPS = 100_000, 8, 256, 400
WORLD = np.random.default_rng(0)
USER_TASTE, ITEM_TASTE = WORLD.integers(TASTES, size=USERS), WORLD.integers(TASTES, size=ITEMS)
AD_APPEAL = WORLD.normal(0, 2, (COUNTRIES, ADS))


def impressions(rng: np.random.Generator, count: int) -> tuple[NDArray[np.str_], NDArray[np.bool]]:
    """Rows such as ["user7", "item42", "country3", "ad9"], and whether each was clicked."""
    ids = rng.integers([USERS, ITEMS, COUNTRIES, ADS], size=(count, 4))
    user, item, country, ad = ids.T
    odds = np.where(USER_TASTE[user] == ITEM_TASTE[item], 3, -2) + AD_APPEAL[country, ad]
    return np.char.add(["user", "item", "country", "ad"], ids.astype(str)), rng.logistic(odds) > 0


def look_up(name: str, words: tf.Tensor, width: int, stddev: float) -> tf.Tensor:
    """Each word's row of a table. Only those rows, and later their gradients, cross the network."""
    table = tf.get_variable(
        name,
        [BUCKETS, width],
        initializer=tf.random_normal_initializer(stddev=stddev),
        partitioner=tf.fixed_size_partitioner(2),
    )
    return tf.nn.embedding_lookup(table, tf.string_to_hash_bucket_fast(words, BUCKETS))


def train(target: str) -> None:
    tf.set_random_seed(1)
    with tf.device(tf.train.replica_device_setter(2, worker_device="/job:worker/task:0")):
        words, clicked = tf.placeholder(tf.string, [None, 4]), tf.placeholder(tf.float32, [None])
        with tf.variable_scope("wide"):  # remembers each pair of a country and an ad
            wide = look_up("table", tf.string_join([words[:, 2], words[:, 3]], "&"), 1, 0.0)
        with tf.variable_scope("deep"):  # generalizes to pairs of a user and an item never seen
            rows = tf.reshape(look_up("table", words[:, :2], WIDTH, 0.1), [-1, 2 * WIDTH])
            deep = tf.layers.dense(tf.layers.dense(rows, 32, tf.nn.relu), 1)
        logits = (wide + deep)[:, 0]
        loss = tf.losses.sigmoid_cross_entropy(clicked, logits)
        step = tf.group(
            tf.train.FtrlOptimizer(4.0).minimize(loss, var_list=tf.trainable_variables("wide")),
            tf.train.AdagradOptimizer(0.1, 1e-5).minimize(
                loss, None, tf.trainable_variables("deep")
            ),
        )
        _, auc = tf.metrics.auc(clicked, tf.sigmoid(logits))

    for shard in tf.trainable_variables(".*/table"):
        print(f"{shard.op.name} {shard.shape} is on {shard.device}")
    rng = np.random.default_rng(1)
    with tf.Session(target) as session:
        session.run([tf.global_variables_initializer(), tf.local_variables_initializer()])
        for count in range(1, STEPS + 1):
            batch, clicks = impressions(rng, BATCH)
            value, _ = session.run([loss, step], {words: batch, clicked: clicks})
            if count % 100 == 0:
                print(f"step {count}: loss {value:.3f}")
        batch, clicks = impressions(rng, 5000)
        print(f"held-out AUC {session.run(auc, {words: batch, clicked: clicks}):.3f}")


def main() -> None:
    if len(sys.argv) > 1:
        train(sys.argv[1])
        return
    worker, *ps = free_addresses(3)
    cluster = tf.train.ClusterSpec({"worker": [worker], "ps": ps})
    with (
        tf.train.Server(cluster, "ps", 0),
        tf.train.Server(cluster, "ps", 1),
        tf.train.Server(cluster, "worker", 0) as server,
    ):
        train(server.target)


if __name__ == "__main__":
    main()
