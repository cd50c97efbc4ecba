import pytest

import tfmini as tf
from tests.support.differential import rand
from tests.support.runtime import open_session


def transposed_convolution(x, sizes):
    return tf.nn.conv2d_transpose(x[None, ..., None], tf.ones([2, 2, 1, 1]), sizes, 2)


@pytest.mark.parametrize("jit", [False, True])
@pytest.mark.parametrize(
    ("build", "good", "bad"),
    [
        (lambda x, sizes: tf.random_uniform(sizes), [1, 2], [-1, 2]),
        (lambda x, count: tf.multinomial(x, count[0]), [1], [-1]),
        (transposed_convolution, [1, 4, 6, 1], [2, 4, 6, 1]),
    ],
)
def test_a_value_that_a_shape_rule_checks_is_checked_in_every_step(build, good, bad, jit):
    x, sizes = tf.placeholder(tf.float32, [2, 3]), tf.placeholder(tf.int32, [len(good)])
    result = build(x, sizes)
    with open_session(jit=jit) as session:
        session.run(result, {x: rand(2, 3), sizes: good})
        with pytest.raises(tf.errors.InvalidArgumentError):
            session.run(result, {x: rand(2, 3), sizes: bad})
