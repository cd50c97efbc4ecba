"""A variational autoencoder (Kingma and Welling, 2014), with contrib's layers."""

import numpy as np
import tensorflow as tf

ds = tf.contrib.distributions
fc = tf.contrib.layers.fully_connected
tf.set_random_seed(9)
data = (np.random.RandomState(9).rand(20, 12) > 0.6).astype(np.float32)


def decode(z):
    return fc(fc(z, 8, activation_fn=tf.nn.softplus), 12, activation_fn=None)


decoder = tf.make_template("decoder", decode)
x = tf.placeholder(tf.float32, [None, 12])
hidden = fc(x, 8, tf.nn.elu, weights_initializer=tf.contrib.layers.xavier_initializer())
posterior = ds.Normal(loc=fc(hidden, 2, None), scale=fc(hidden, 2, tf.nn.softplus))
prior = ds.Normal(loc=0.0, scale=1.0)
z = posterior.mean() + posterior.stddev() * tf.random_normal(tf.shape(posterior.mean()))
likelihood = tf.reduce_sum(ds.Bernoulli(logits=decoder(z)).log_prob(x), 1)
elbo = tf.reduce_mean(likelihood - tf.reduce_sum(ds.kl_divergence(posterior, prior), 1))
train_op = tf.train.AdamOptimizer(0.02).minimize(-elbo)
dream = tf.sigmoid(decoder(tf.zeros([1, 2])))
print([v.name for v in tf.global_variables()[:10]])

with tf.Session() as sess:
    sess.run(tf.global_variables_initializer())
    for epoch in range(8):
        print("epoch %02d elbo %.4f" % (epoch, sess.run([elbo, train_op], {x: data})[0]))
    print(sess.run(dream))
