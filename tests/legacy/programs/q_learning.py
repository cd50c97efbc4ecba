"""Deep Q-learning with a target network, and REINFORCE, on a chain of states."""

import numpy as np
import tensorflow as tf

tf.set_random_seed(11)
rng = np.random.RandomState(11)
s, s_, a = (tf.placeholder(tf.int32, [None]) for _ in range(3))
r = tf.placeholder(tf.float32, [None])


def network(states, collection):
    names = [collection, tf.GraphKeys.GLOBAL_VARIABLES]
    start = tf.truncated_normal_initializer(stddev=0.3)
    with tf.variable_scope(collection):
        w = tf.get_variable("w", [6, 3], initializer=start, collections=names)
    value, advantage = tf.split(tf.matmul(tf.one_hot(states, 6), w), [1, 2], 1)
    return value + advantage - tf.reduce_mean(advantage, axis=1, keep_dims=True)


q, q_next = network(s, "online"), network(s_, "target")
taken = tf.range(0, tf.shape(q)[0]) * tf.shape(q)[1] + a
error = tf.stop_gradient(r + 0.9 * tf.reduce_max(q_next, axis=1)) - tf.gather(
    tf.reshape(q, [-1]), taken
)
huber = tf.where(tf.abs(error) < 1.0, 0.5 * tf.square(error), tf.abs(error) - 0.5)
reinforce = -r * tf.reduce_sum(tf.one_hot(a, 2) * tf.nn.log_softmax(q), axis=1)
loss = tf.reduce_mean(huber + 0.1 * reinforce)
online, target = tf.get_collection("online"), tf.get_collection("target")
gradients = tf.gradients(loss, online)
holders = [tf.placeholder(tf.float32, name=str(i) + "_holder") for i in range(len(online))]
update = tf.train.AdadeltaOptimizer(5.0).apply_gradients(zip(holders, online))
follow = [tf.assign(t, 0.5 * t.value() + 0.5 * e) for t, e in zip(target, online)]
choose = tf.multinomial(q, 1)[0][0]

with tf.Session() as sess:
    sess.run(tf.global_variables_initializer())
    for episode in range(8):
        states = rng.randint(1, 5, size=10)
        actions = np.array([sess.run(choose, {s: [each]}) for each in states], dtype=np.int)
        after = states + 2 * actions - 1
        cost, found = sess.run([loss, gradients], {s: states, a: actions, s_: after, r: after == 5})
        sess.run(update, dict(zip(holders, found)))
        sess.run(follow)
        print(episode, actions, cost)
