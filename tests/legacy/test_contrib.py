"""What the whole programs leave unused in `tf.contrib`, against its formulas in NumPy."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from tfmini.contrib import rnn, slim
from tfmini.python.ops import rnn_cell_impl
from tfmini.python.training import moving_averages

import tfmini as tf
from tests.support.differential import rand


def started():
    session = tf.Session()
    session.run(tf.global_variables_initializer())
    return session


def names():
    return [each.op.name for each in tf.global_variables()]


def standardized(x, axes):
    return (x - x.mean(axes, keepdims=True)) / x.std(axes, keepdims=True)


def test_arg_scopes_nest_and_can_be_entered_again():
    @slim.add_arg_scope
    def layer(a=0, b=0):
        return a, b

    with slim.arg_scope([layer], a=1, b=1), slim.arg_scope([layer], b=2) as inner:
        assert (layer(), layer(a=3)) == ((1, 2), (3, 2))
    assert layer() == (0, 0)
    with slim.arg_scope(inner):
        assert layer() == (1, 2)
    with pytest.raises(ValueError, match="add_arg_scope"), slim.arg_scope([len], a=1):
        pass


def test_layers_have_slims_names_and_collections():
    with slim.arg_scope([slim.conv2d, slim.avg_pool2d], outputs_collections="ends"):
        net = slim.repeat(rand(2, 8, 8, 3), 2, slim.conv2d, 4, 3, scope="conv1")
        net = slim.conv2d_transpose(slim.avg_pool2d(net, 2, scope="pool"), 2, 3, 2)
    net = slim.separable_conv2d(net, None, 3, 2, variables_collections={"biases": ["mine"]})
    net = slim.separable_conv2d(net, 5, 3, stride=2, normalizer_fn=slim.batch_norm)
    assert net.shape == [2, 4, 4, 5]
    slim.stack(slim.dropout(slim.flatten(net)), slim.fully_connected, [3], biases_initializer=None)
    assert names() == [
        *(f"conv1/conv1_{n}/{kind}" for n in (1, 2) for kind in ("weights", "biases")),
        *("Conv2d_transpose/weights", "Conv2d_transpose/biases"),
        *("SeparableConv2d/depthwise_weights", "SeparableConv2d/biases"),
        *("SeparableConv2d_1/depthwise_weights", "SeparableConv2d_1/pointwise_weights"),
        *(f"SeparableConv2d_1/BatchNorm/{n}" for n in ("beta", "moving_mean", "moving_variance")),
        "Stack/fully_connected_1/weights",
    ]
    assert slim.get_model_variables() == tf.global_variables()
    assert [each.op.name for each in tf.get_collection("mine")] == ["SeparableConv2d/biases"]
    assert list(slim.utils.convert_collection_to_dict("ends")) == [
        "conv1/conv1_1",
        "conv1/conv1_2",
        "pool",
    ]
    assert len(slim.get_variables_to_restore(exclude=["conv1", "Sep"])) == 3
    assert len(slim.get_variables_by_name("weights")) == 4


def test_normalizers():
    x, training = rand(4, 3, 3, 2), tf.placeholder_with_default(True, [])
    options = {"decay": 0.5, "epsilon": 1e-9, "updates_collections": None, "is_training": training}
    results = [slim.batch_norm(x, **options), slim.layer_norm(x), slim.instance_norm(x)]
    session = started()
    for got, axes in zip(session.run(results), [(0, 1, 2), (1, 2, 3), (1, 2)]):
        assert_allclose(got, standardized(x, axes), atol=1e-4)
    session.run(results[0], {training: False})
    (mean,) = slim.get_variables_by_suffix("moving_mean")
    assert_allclose(session.run(mean), x.mean((0, 1, 2)) / 2, atol=1e-6)
    assert not tf.get_collection(tf.GraphKeys.UPDATE_OPS)


def test_initializers_and_regularizers():
    he = tf.get_variable("he", [100, 200], initializer=slim.variance_scaling_initializer(seed=1))
    penalty = slim.apply_regularization(slim.l1_l2_regularizer(2.0, 3.0), [tf.constant([1.0, -2])])
    values, total = started().run([he, penalty])
    assert_allclose(abs(values).max(), 2 * np.sqrt(1.3 * 2 / 100), 1e-2)
    assert total == 2 * 3 + 3 * 5 / 2
    assert tf.losses.get_regularization_losses() == [penalty]
    assert slim.l2_regularizer(0.0)(he) is None


@pytest.mark.parametrize("is_slim", [True, False])
def test_a_training_step_in_one_call(is_slim):
    w, updates = tf.Variable([3.0, 4.0], name="w"), tf.Variable(0, trainable=False)
    tf.add_to_collection(tf.GraphKeys.UPDATE_OPS, updates.assign_add(1))
    loss, step = tf.nn.l2_loss(w), tf.train.get_or_create_global_step()
    if is_slim:
        descent = tf.train.GradientDescentOptimizer(0.5)
        train = slim.learning.create_train_op(loss, descent, clip_gradient_norm=1.0)
    else:
        train = slim.optimize_loss(loss, step, 0.5, "SGD", gradient_multipliers={"w": 0.2})
    session = started()
    assert session.run(train) == 12.5
    assert_allclose(session.run(w), [2.7, 3.6])
    assert session.run([step, updates]) == [1, 1]


def test_restoring_part_of_a_model(tmp_path):
    old = slim.model_variable("old", initializer=1.0)
    session = started()
    path = tf.train.Saver().save(session, f"{tmp_path}/model")
    new = slim.model_variable("new", initializer=2.0)
    session.run([old.assign(5), new.initializer])
    slim.assign_from_checkpoint_fn(path, [old, new], ignore_missing_vars=True)(session)
    assert session.run([old, new]) == [1, 2]


def test_the_layer_normalized_lstm():
    x, memory, last = rand(2, 3), rand(2, 4), rand(2, 4)
    output, _ = rnn.LayerNormBasicLSTMCell(4)(x, rnn.LSTMStateTuple(memory, last))
    got, kernel = started().run([output, tf.global_variables()[0]])
    i, j, f, o = (standardized(each, 1) for each in np.split(np.hstack([x, last]) @ kernel, 4, 1))
    memory = memory / (1 + np.exp(-f - 1)) + np.tanh(j) / (1 + np.exp(-i))
    assert_allclose(got, np.tanh(standardized(memory, 1)) / (1 + np.exp(-o)), atol=1e-5)
    assert names()[1] == "layer_norm_basic_lstm_cell/input/gamma"


def test_stacked_and_projected_cells_agree_unrolled_and_looped():
    def cells():
        return [rnn.LSTMBlockCell(3), rnn.OutputProjectionWrapper(rnn.GRUCell(4), 2)]

    x, forward, backward = tf.constant(rand(2, 5, 3)), cells(), cells()
    looped, *_ = rnn.stack_bidirectional_dynamic_rnn(forward, backward, x, dtype=tf.float32)
    made = names()
    steps, *_ = rnn.stack_bidirectional_rnn(
        forward, backward, tf.unstack(x, 5, 1), dtype=tf.float32
    )
    assert (names(), looped.shape) == (made, [2, 5, 4])
    assert made[0] == "stack_bidirectional_rnn/cell_0/bidirectional_rnn/fw/lstm_cell/kernel"
    assert_allclose(*started().run([looped, tf.stack(steps, 1)]), atol=1e-6)


def test_the_sequence_losses_and_the_plain_decoder():
    legacy, steps = tf.contrib.legacy_seq2seq, list(rand(3, 2, 4))
    outputs, _ = legacy.basic_rnn_seq2seq(steps, steps, rnn.GRUCell(5))
    targets, weights = np.array([[0, 1], [2, 3], [4, 0]]), np.float32([[1, 1], [1, 1], [1, 0]])
    each = tf.contrib.seq2seq.sequence_loss(tf.stack(outputs, 1), targets.T, weights.T, True, False)
    mean = legacy.sequence_loss(outputs, list(targets), list(weights))
    logits, each, mean = started().run([tf.stack(outputs), each, mean])
    entropy = (
        np.log(np.exp(logits).sum(2)) - np.take_along_axis(logits, targets[..., None], 2)[..., 0]
    )
    wanted = (entropy * weights).sum(0) / weights.sum(0)
    assert_allclose([*each, mean], [*wanted, wanted.mean()], 1e-5)
    assert len(names()) == 8


def test_inner_helpers():
    a, b, average = rand(2, 3), rand(2, 1), tf.Variable(0.0, name="average")
    y = rnn_cell_impl._linear([tf.constant(a), tf.constant(b)], 2, True, 0.5)
    update = moving_averages.assign_moving_average(average, 4.0, 0.9)
    session = started()
    assert_allclose(session.run(y), np.hstack([a, b]) @ session.run("kernel:0") + 0.5, atol=1e-6)
    assert_allclose([session.run(update) for _ in range(3)], 4, 1e-5)


def test_the_diagonal_normal():
    loc, scale, x = rand(3, 2), rand(2, low=0.5), rand(3, 2)
    normal = tf.contrib.distributions.MultivariateNormalDiag(loc, scale)
    unit = tf.contrib.distributions.MultivariateNormalDiag(tf.zeros(2))
    density, divergence, draws = started().run(
        [normal.log_prob(x), normal.kl_divergence(unit), normal.sample(5)]
    )
    assert_allclose(
        density, (-(((x - loc) / scale) ** 2) / 2 - np.log(scale * np.sqrt(2 * np.pi))).sum(1), 1e-5
    )
    assert_allclose(divergence, ((loc**2 + scale**2 - 1) / 2 - np.log(scale)).sum(1), 1e-5)
    assert draws.shape == (5, 3, 2)


def test_streaming_metrics_take_predictions_first():
    _, update = tf.contrib.metrics.streaming_precision([True, True], [True, False])
    session = tf.Session()
    session.run(tf.local_variables_initializer())
    assert session.run(update) == 0.5


def test_hyperparameters_keep_their_types():
    params = tf.contrib.training.HParams(rate=0.1, sizes=[1], cell="gru", train=True, steps=1)
    params.parse("rate=1,sizes=[64, 32],cell=lstm,train=false").parse_json('{"steps": 5}')
    wanted = '{"rate": 1.0, "sizes": [64, 32], "cell": "lstm", "train": false, "steps": 5}'
    for bad in ("rate=2,steps=1.5", "rate=2,sizes=3", "rat=1", "rate", "steps=1,steps=2"):
        with pytest.raises(ValueError, match=r"steps|sizes|rat"):
            params.parse(bad)
    assert params.to_json() == wanted
