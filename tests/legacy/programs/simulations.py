"""Ripples on a pond and the Mandelbrot set: TensorFlow as an array language."""

import numpy as np
import tensorflow as tf

sess = tf.InteractiveSession()

laplacian = np.array([[0.5, 1.0, 0.5], [1.0, -6.0, 1.0], [0.5, 1.0, 0.5]]).reshape(3, 3, 1, 1)
drops = np.zeros([12, 12], dtype=np.float32)
drops[3, 4] = drops[8, 8] = 1
height, speed = tf.Variable(drops), tf.Variable(tf.zeros_like(drops))
dt = tf.placeholder(tf.float32, shape=())
curve = tf.nn.depthwise_conv2d(
    height[None, ..., None], tf.constant(laplacian, dtype=1), [1, 1, 1, 1], padding="SAME"
)[0, :, :, 0]
new_speed = speed + dt * (curve - 0.04 * speed)
ripple = tf.group(height.assign(height + dt * new_speed), speed.assign(new_speed))

Y, X = np.mgrid[-1.2:1.2:0.3, -2:1:0.3]
c = tf.constant((X + 1j * Y).astype(np.complex64))
z, lifetime = tf.Variable(c), tf.Variable(tf.zeros_like(c, tf.float32))
bounded = tf.abs(z) < 4
with tf.control_dependencies([lifetime.assign_add(tf.cast(bounded, tf.float32))]):
    iterate = tf.group(z.assign(tf.where(bounded, z * z + c, z)))

tf.global_variables_initializer().run()
for i in range(12):
    ripple.run({dt: 0.1})
    iterate.run()
print(height.eval()[3], lifetime.eval()[4])

n = tf.placeholder(tf.int32)
collatz = tf.while_loop(
    lambda n, steps: n > 1,
    lambda n, steps: (tf.cond(tf.equal(n % 2, 0), lambda: n // 2, lambda: 3 * n + 1), steps + 1),
    (n, 0),
)[1]
size = tf.case([(n < 10, lambda: tf.constant("small"))], default=lambda: tf.constant("large"))
print(
    [sess.run([collatz, size], {n: start})[1].decode() for start in (6, 27)], collatz.eval({n: 27})
)
sess.close()
