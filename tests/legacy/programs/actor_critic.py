"""A continuous policy gradient with a clipped ratio and a learned baseline."""

import numpy as np
import tensorflow as tf

tf.set_random_seed(10)
rng = np.random.RandomState(10)
state = tf.placeholder(tf.float32, [None, 3], "state")
action = tf.placeholder(tf.float32, [None, 1], "action")
reward = tf.placeholder(tf.float32, [None, 1], "reward")


def policy(name, trainable):
    with tf.variable_scope(name):
        net = tf.layers.dense(state, 8, tf.nn.relu6, trainable=trainable)
        mu = 2 * tf.layers.dense(net, 1, tf.nn.tanh, trainable=trainable)
        sigma = tf.layers.dense(net, 1, tf.nn.softplus, trainable=trainable)
    weights = tf.get_collection(tf.GraphKeys.GLOBAL_VARIABLES, scope=name)
    return tf.distributions.Normal(loc=mu, scale=sigma + 0.1), weights


pi, weights = policy("pi", True)
old_pi, old_weights = policy("old", False)
sample = tf.clip_by_value(tf.squeeze(pi.sample(1), axis=0), -2, 2)
remember = [old.assign(new) for new, old in zip(weights, old_weights)]
value = tf.layers.dense(state, 1, kernel_initializer=tf.random_normal_initializer(0.0, 0.1))
advantage = tf.stop_gradient(reward - value)
ratio = tf.exp(pi.log_prob(action) - old_pi.log_prob(action))
gain = tf.minimum(ratio * advantage, tf.clip_by_value(ratio, 0.8, 1.2) * advantage)
loss = tf.reduce_mean(tf.square(reward - value) - gain - 0.01 * pi.entropy())
train_op = tf.train.RMSPropOptimizer(0.02, name="RMSPropA").minimize(loss)
moved = tf.reduce_mean(tf.distributions.kl_divergence(old_pi, pi))

sess = tf.Session()
sess.run(tf.global_variables_initializer())
for episode in range(5):
    states = rng.randn(16, 3)
    actions = sess.run(sample, {state: states})
    feed = {state: states, action: actions, reward: -np.square(actions - states[:, :1])}
    sess.run(remember)
    costs = [sess.run([loss, train_op], feed)[0] for _ in range(3)]
    print("Ep: %i | a: %.3f | loss: %.3f" % (episode, actions[0], costs[-1]), sess.run(moved, feed))
