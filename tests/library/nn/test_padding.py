"""Padding takes no part in a convolution or a pool, so an infinity or a NaN never meets it."""

import itertools

import numpy as np
import pytest

import tfmini as tf
from tests.support.differential import rand
from tests.support.runtime import open_session

EXPLICIT = [[0, 0], [1, 1], [1, 1], [0, 0]]
everywhere = pytest.mark.parametrize("jit", [False, True])
each_special = pytest.mark.parametrize("special", [np.inf, np.nan])


def pairs(space, window, rate=1):
    """Each output and tap of a SAME window of stride 1, with the input that they read."""
    for output, tap in itertools.product(np.ndindex(*space), np.ndindex(*window)):
        source = tuple(at + (k - size // 2) * rate for at, k, size in zip(output, tap, window))
        if all(0 <= at < size for at, size in zip(source, space)):
            yield (slice(None), *output), tap, (slice(None), *source)


def by_definition(x, w, g, rate, is_depthwise):
    """The result, and the gradients of the images and of the filter."""
    y, dx, dw = np.zeros_like(g), np.zeros_like(x), np.zeros_like(w)
    for output, tap, source in pairs(x.shape[1:-1], w.shape[:-2], rate):
        spread = g[output][:, :, None] if is_depthwise else g[output][:, None, :]
        products = x[source][:, :, None] * w[tap]
        y[output] += products.sum(2 if is_depthwise else 1)
        dx[source] += (spread * w[tap]).sum(2)
        dw[tap] += (x[source][:, :, None] * spread).sum(0)
    return y, dx, dw


def run(build, jit, x, *others):
    """What `build` gives, and its gradients. The last array is the result's."""
    *inputs, g = placeholders = [tf.placeholder(tf.float32, each.shape) for each in (x, *others)]
    y = build(*inputs)
    with open_session(jit=jit) as session:
        return session.run([y, *tf.gradients(y, inputs, g)], dict(zip(placeholders, (x, *others))))


def channels_first(x, w):
    y = tf.nn.conv2d(tf.transpose(x, [0, 3, 1, 2]), w, 1, "SAME", data_format="NCHW")
    return tf.transpose(y, [0, 2, 3, 1])


CONVOLUTIONS = {  # the function, and the shapes of the images and the filter
    "1-D": (lambda x, w: tf.nn.conv1d(x, w, 1, "SAME"), (2, 5, 2), (3, 2, 3)),
    "2-D": (lambda x, w: tf.nn.conv2d(x, w, 1, "SAME"), (2, 4, 5, 9), (3, 3, 9, 5)),
    "3-D": (lambda x, w: tf.nn.conv3d(x, w, [1] * 5, "SAME"), (1, 3, 3, 3, 2), (3, 3, 3, 2, 2)),
    "few inputs": (lambda x, w: tf.nn.conv2d(x, w, 1, "SAME"), (2, 4, 5, 3), (3, 3, 3, 5)),
    "few outputs": (lambda x, w: tf.nn.conv2d(x, w, 1, "SAME"), (2, 4, 5, 32), (3, 3, 32, 2)),
    "deep": (lambda x, w: tf.nn.conv2d(x, w, 1, "SAME"), (1, 3, 3, 130), (3, 3, 130, 130)),
    "explicit": (lambda x, w: tf.nn.conv2d(x, w, 1, EXPLICIT), (2, 4, 5, 3), (3, 3, 3, 5)),
    "channels first": (channels_first, (2, 4, 5, 3), (3, 3, 3, 5)),
    "dilated": (
        lambda x, w: tf.nn.conv2d(x, w, 1, "SAME", dilations=2),
        (2, 5, 5, 3),
        (3, 3, 3, 5),
    ),
    "depthwise": (
        lambda x, w: tf.nn.depthwise_conv2d(x, w, [1] * 4, "SAME"),
        (2, 4, 5, 3),
        (3, 3, 3, 1),
    ),
}


@everywhere
@each_special
@pytest.mark.parametrize("holder", range(3))
@pytest.mark.parametrize("name", CONVOLUTIONS)
def test_convolutions(name, holder, special, jit):
    build, images, filters = CONVOLUTIONS[name]
    is_depthwise = name == "depthwise"
    result = (*images[:-1], filters[-2 if is_depthwise else -1])
    arrays = [rand(*shape, low=1) for shape in (images, filters, result)]
    arrays[holder].flat[0] = special  # in a corner
    want = by_definition(*arrays, 2 if name == "dilated" else 1, is_depthwise)
    for pair in zip(run(build, jit, *arrays), want, strict=True):
        np.testing.assert_allclose(*pair, 1e-5)


@everywhere
def test_an_infinite_pixel_reaches_only_the_taps_of_a_dilated_transpose(jit):
    x, w, g = rand(1, 5, 5, 2, low=1), rand(3, 3, 2, 2, low=1), rand(1, 5, 5, 2, low=1)
    g[0, 2, 2, 0] = np.inf
    got = run(lambda g, w: tf.nn.atrous_conv2d_transpose(g, w, x.shape, 2, "SAME"), jit, g, w, x)
    np.testing.assert_allclose(got[0], by_definition(x, w, g, 2, False)[1], 1e-5)


@everywhere
@pytest.mark.parametrize("special", [np.inf, -np.inf, np.nan])
@pytest.mark.parametrize("pool", ["AVG", "MAX"])
@pytest.mark.parametrize("space", [(5,), (4, 5), (3, 4, 3)])
def test_pools(space, pool, special, jit):
    x, g, window = rand(1, *space, 1, high=-1), rand(1, *space, 1), [3] * len(space)
    x.flat[0] = g.flat[-1] = special
    y, dx = np.zeros_like(x), np.zeros_like(x)
    for output, members in itertools.groupby(pairs(space, window), lambda each: each[0]):
        sources = [source for _, _, source in members]
        if pool == "MAX":
            sources = [sources[np.argmax([x[source] for source in sources])]]
        for source in sources:
            y[output] += x[source] / len(sources)
            dx[source] += g[output] / len(sources)
    for pair in zip(run(lambda x: tf.nn.pool(x, window, pool, "SAME"), jit, x, g), (y, dx)):
        np.testing.assert_allclose(*pair, 1e-5, 1e-6)
