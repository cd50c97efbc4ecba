"""Public functions that are thin forms of ops tested elsewhere."""

from tests.support.differential import check_op, rand


def test_ops():
    def build(tf, x, w):
        return (
            tf.nn.max_pool2d(x, 2, 1, "SAME"),
            tf.nn.max_pool_v2(x[0], 2, 2, "SAME"),
            tf.nn.avg_pool2d(x, 2, 1, "SAME"),
            tf.nn.avg_pool_v2(x[0], 2, 2, "VALID"),
            tf.nn.conv_transpose(x, w, [1, 6, 5, 2], 2),
            tf.nn.depthwise_conv2d_native(x, w, [1, 1, 1, 1], "VALID"),
            tf.sparse_matmul(w[0, 0], w[1, 1], transpose_b=True, a_is_sparse=True),
            tf.global_norm([x, None, w]),
        )

    check_op(build, rand(1, 3, 3, 2), rand(2, 2, 2, 2), unknown_shapes=False)


def test_methods_and_collections():
    def build(tf, x):
        rows = tf.IndexedSlices(x, tf.constant([2, 0]))
        forms = [f"scatter_{name}" for name in ("add", "sub", "update", "mul", "div", "min", "max")]
        with tf.variable_scope("layer", regularizer=tf.nn.l2_loss):
            v = tf.get_variable("v", [2], initializer=tf.glorot_uniform_initializer(seed=1))
        tf.losses.add_loss(tf.reduce_sum(v.read_value()))
        return (
            [getattr(tf.Variable([1.0, -0.5, 0.25]), form)(rows) for form in forms],
            tf.parallel_stack([v, v * 2]),
            tf.losses.get_losses(),
            tf.losses.get_regularization_losses("layer"),
        )

    check_op(build, rand(2), order=0, unknown_shapes=False)
