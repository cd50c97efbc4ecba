"""Names that few scripts use, each against TensorFlow."""

import numpy as np
import pytest

import tfmini
from tests.support.differential import check_op, rand


def test_statistics_and_images():
    def build(tf, x, filters):
        return [
            *tf.nn.normalize_moments(*tf.nn.sufficient_statistics(x, [0, -2], shift=0.5)),
            tf.histogram_fixed_width(x, [0.5, 1.5], 4),
            tf.histogram_fixed_width_bins(x, [0.5, 1.5], 4),
            tf.image.adjust_gamma(x, 2.0, 0.5),
            tf.nn.conv2d_backprop_input([2, 6, 6, 1], filters, x, [1, 2, 2, 1], "SAME"),
        ]

    check_op(build, rand(2, 3, 3, 2, low=0.1), rand(3, 3, 1, 2), order=0, tolerance=1e-4)


def test_variables():
    def build(tf):
        tf.set_random_seed(1)
        parts = tf.create_partitioned_variables([5, 2], [2, 1], tf.ones_initializer(), name="p")
        v = tf.Variable([1.0, 2.0, 3.0], tf.float32)  # a dtype for `trainable`, as a tutorial had
        return [
            *(part + 0 for part in parts),
            tf.strided_slice(v, [1], [2], var=v, name="s").assign([7.0]),
        ]

    check_op(build, order=0)


def test_raw_rnn_feeds_its_output_back():
    def build(tf, first):
        tf.set_random_seed(1)
        cell = tf.nn.rnn_cell.GRUCell(3)

        def loop(time, output, state, total):
            finished = time >= tf.constant([3, 2])
            if output is None:
                return finished, first, cell.zero_state(2, tf.float32), None, tf.constant(0.0)
            return finished, 2 * output, state, output, total + tf.reduce_sum(output)

        emitted, state, total = tf.nn.raw_rnn(cell, loop)
        return [emitted.stack() + tf.zeros([3, 2, 3]), state, total]

    check_op(build, rand(2, 3), unknown_shapes=False)


def test_dataset_transformations():
    tf, experimental = tfmini, tfmini.contrib.data
    dataset = tf.data.Dataset.range(5).apply(experimental.shuffle_and_repeat(5, 2))
    dataset = dataset.apply(experimental.map_and_batch(lambda x: 2 * x, 3))
    dataset = dataset.apply(experimental.unbatch()).apply(experimental.batch_and_drop_remainder(5))
    batch, session = dataset.make_one_shot_iterator().get_next(), tf.Session()
    np.testing.assert_array_equal(
        np.sort([session.run(batch) for _ in "ab"]), [[0, 2, 4, 6, 8]] * 2
    )


def test_a_layer_checks_its_input_spec():
    layer = tfmini.layers.Layer()
    layer.input_spec = tfmini.layers.InputSpec(min_ndim=2, axes={-1: 3})
    assert layer(rand(2, 3)).shape == [2, 3]
    for bad in (rand(3), rand(3, 2)):
        with pytest.raises(ValueError, match="needs InputSpec"):
            layer(bad)


def test_the_hardware_that_scripts_are_told_of():
    (device,) = tfmini.python.client.device_lib.list_local_devices()
    assert (device.name, device.device_type) == ("/device:CPU:0", "CPU")
    assert tfmini.config.experimental.list_physical_devices("GPU") == []
