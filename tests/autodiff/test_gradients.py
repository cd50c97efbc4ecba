import numpy as np
import pytest

import tfmini as tf
from tests.support.differential import check_error, check_op, rand
from tests.support.runtime import open_session


def test_every_kind_of_broadcast_to_second_order():
    def build(tf, a, b, c, d):
        return a * b * b, a * c, b * c + d, d * d * a, a * a

    check_op(build, rand(2, 3, 4), rand(3, 1), rand(1, 4), rand(), order=2)


def test_static_shapes_need_no_shape_arithmetic():
    x, b = tf.placeholder(tf.float32, [None, 3]), tf.placeholder(tf.float32, [3])
    gradients = tf.gradients(x * b + 2, [x, b])
    assert [g.shape.as_list() for g in gradients] == [[None, 3], [3]]
    assert "BroadcastGradientArgs" not in {op.type for op in x.graph.get_operations()}


def test_arguments():
    def build(tf, x, unused):
        a = 2 * x
        y = a * x + tf.sin(x) + x
        return (
            tf.gradients(y, [x, a], stop_gradients=[a]),
            tf.gradients([y, a], x, grad_ys=[None, x]),
            tf.gradients(y, unused, unconnected_gradients="zero"),
            tf.gradients(y, x, gate_gradients=True, colocate_gradients_with_ops=True),
            tf.gradients(y, x, aggregation_method=tf.AggregationMethod.EXPERIMENTAL_TREE),
        )

    check_op(build, rand(3), rand(2))


def test_no_path_gives_none():
    x, n = tf.placeholder(tf.float32, []), tf.placeholder(tf.int32, [])
    y = tf.stop_gradient(x) + tf.cast(n, tf.float32) + tf.cast(tf.cast(x, tf.int32), tf.float32)
    assert tf.gradients(y, [x, n]) == [None, None]


def test_names_and_devices():
    x = tf.placeholder(tf.float32, [2])
    with tf.device("/job:ps"):
        y = tf.square(x, name="y")
    (near,) = tf.gradients(y, x, colocate_gradients_with_ops=True)
    (free,) = tf.gradients(y, x)
    assert (near.name.rpartition("/")[0], near.device) == ("gradients/y_grad", "/job:ps")
    assert (free.name.rpartition("/")[0], free.device) == ("gradients_1/y_grad", "")


def test_slices_stay_sparse_until_they_meet_a_dense_gradient():
    table = tf.Variable(rand(5, 2))
    looked_up = [tf.gather(table, [1, 3]), tf.gather(table, tf.constant([1], tf.int64))]
    (sparse,) = tf.gradients(looked_up, table)
    (dense,) = tf.gradients([*looked_up, table * 1], table)
    with open_session() as session:
        assert sorted(session.run(sparse.indices)) == [1, 1, 3]
        assert session.run(dense)[:, 0].tolist() == [1, 3, 1, 2, 1]


@pytest.mark.parametrize(
    "options",
    [{"grad_ys": [1.0, 2.0]}, {"unconnected_gradients": "ones"}, {"aggregation_method": 9}],
)
def test_bad_arguments(options):
    check_error(lambda tf, x: tf.gradients(x * x + x, x, **options), rand())


def test_an_overriding_rule_is_used_and_checked():
    tf.RegisterGradient("TestsTriple")(lambda op, g: 3 * g)
    tf.RegisterGradient("TestsWrongShape")(lambda op, g: tf.stack([g, g]))
    x = tf.constant(1.0)

    def differentiated(rule):
        with x.graph.gradient_override_map({"Identity": rule}):
            y = tf.identity(x, name=f"with_{rule}")
        return tf.gradients(y, x)

    with open_session() as session:
        assert session.run(differentiated("TestsTriple")) == [3]
    with pytest.raises(ValueError, match=r"with_TestsWrongShape.*shape of its input"):
        differentiated("TestsWrongShape")
    with pytest.raises(LookupError, match=r"No gradient defined.*with_TestsMissing"):
        differentiated("TestsMissing")


def test_hessians():
    def build(tf, x, y):
        return tf.hessians(tf.reduce_sum(tf.sin(tf.matmul(x, x)) * y * y), [x, y])

    check_op(build, rand(2, 2), rand(2), order=0)


def test_custom_gradient():
    def build(tf, x, y):
        @tf.custom_gradient
        def product(a, b):
            return a * b, lambda g: (g * 5, g * a)

        return product(x, y), tf.map_fn(lambda each: product(each, each + 1), x)

    check_op(build, rand(3), rand(3))


def test_custom_gradient_of_variables():
    scale, x = tf.Variable(2.0), tf.constant(3.0)
    scaled = tf.custom_gradient(lambda a: (a * scale, lambda g, variables: (g * 7, [g * 9])))
    with open_session() as session:
        assert session.run(tf.gradients(scaled(x), [x, scale])) == [7, 9]
    with pytest.raises(TypeError, match="must take the argument `variables`"):
        tf.custom_gradient(lambda a: (a * scale, lambda g: g))(x)


def test_tuple_waits_for_its_control_inputs():
    counter = tf.Variable(0)
    one, nothing = tf.tuple([tf.constant(1), None], control_inputs=[counter.assign_add(1)])
    with open_session() as session:
        session.run(counter.initializer)
        assert (session.run(one), nothing, session.run(counter)) == (1, None, 1)


def test_a_chain_deeper_than_the_stack():
    y = x = tf.placeholder(tf.float32, [])
    for _ in range(3001):
        y = -y
    with open_session() as session:
        np.testing.assert_equal(session.run(tf.gradients(y, x), {x: 1}), [-1])
