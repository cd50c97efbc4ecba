"""k-means, nearest neighbours and least squares, with no optimizer."""

import numpy as np
import tensorflow as tf

rng = np.random.RandomState(0)
values = np.concatenate([rng.randn(30, 2) + shift for shift in ([0, 0], [5, 1], [2, 6])])

points = tf.constant(values)
centroids = tf.Variable(tf.slice(points, [0, 0], [3, -1]))
distances = tf.reduce_sum(
    tf.squared_difference(tf.expand_dims(points, 0), tf.expand_dims(centroids, 1)), 2
)
nearest = tf.argmin(distances, 0)
means = tf.concat(
    [
        tf.reduce_mean(tf.gather(points, tf.reshape(tf.where(tf.equal(nearest, k)), [1, -1])), 1)
        for k in xrange(3)
    ],
    0,
)
counts = tf.unsorted_segment_sum(tf.ones_like(nearest), nearest, 3)
update = tf.assign(centroids, means)
_, neighbours = tf.nn.top_k(tf.negative(distances), k=3)

design = tf.concat([points[:, :1], tf.ones([90, 1], tf.float64)], axis=1)
gram, moment = (tf.matmul(design, each, transpose_a=True) for each in (design, points[:, 1:]))
by_inverse = tf.matmul(tf.matrix_inverse(gram), moment)
lower = tf.cholesky(gram)
by_factors = tf.matrix_solve(tf.transpose(lower), tf.matrix_solve(lower, moment))

with tf.Session() as sess:
    tf.global_variables_initializer().run()
    for step in xrange(6):
        sess.run(update)
        print(step, sess.run(counts))
    print(centroids.eval(), neighbours.eval())
    print("slope %.5f, or %.5f" % (by_inverse.eval()[0], by_factors.eval()[0]))
    print(tf.matrix_determinant(gram).eval())
