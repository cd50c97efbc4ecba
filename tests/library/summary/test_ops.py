"""Each summary op gives the message that TensorFlow's gives."""

import io

import numpy as np
import pytest

import tfmini
from tests.support.differential import check_error, check_op, ints, rand
from tests.support.oracle import require, tensorflow


def summarise(tf, build):
    with tf.Graph().as_default() as graph, tf.name_scope("outer"):
        build(tf)
        merged = tf.summary.merge_all()
    with tf.Session(graph=graph) as session:
        values = tfmini.Summary.FromString(session.run(merged)).value
    return [(op.name, op.type) for op in graph.get_operations()], values


def both(build):
    (our_ops, ours), (their_ops, theirs) = (summarise(tf, build) for tf in (tfmini, tensorflow()))
    assert our_ops == their_ops
    assert [value.tag for value in ours] == [value.tag for value in theirs]
    return zip(ours, theirs)


def test_scalars_on_every_path():
    def build(tf, x, n):
        return tf.summary.merge([tf.summary.scalar("x", x), tf.summary.scalar("n", n)])

    check_op(build, rand(), ints(9), order=0)


def test_tags_text_tensors_and_sound():
    sound = rand(4, 50, 2)

    def build(tf):
        tf.summary.scalar("a b?", 1.5)
        tf.summary.scalar("a b?", np.nan_to_num(np.float64(2)))
        tf.summary.scalar("/rooted", 3, family="kin")
        tf.summary.scalar("elsewhere", 4, collections=["other"])
        tf.summary.text("note", tf.constant([["a", "é"], ["", "**b**"]]))
        tf.summary.tensor_summary("t", tf.constant([1, 2]), "about", display_name="Shown")
        tf.summary.audio("sound", sound, 8000, max_outputs=2)
        tf.summary.audio("mono", sound[:1, :, 0], 44100.0, max_outputs=1)

    for ours, theirs in both(build):
        assert ours == theirs


def test_histograms():
    cases = [
        rand(300),
        np.zeros(0),
        ints(9, 4, 5, low=-9),
        np.array([0, 1e-13, -1e-12, 1e30, -1e25]),
    ]

    def build(tf):
        for values in cases:
            tf.summary.histogram("h", values)

    for ours, theirs in both(build):
        for field in ("min", "max", "num", "bucket_limit", "bucket"):
            assert getattr(ours.histo, field) == getattr(theirs.histo, field), field
        for field in ("sum", "sum_squares"):
            assert getattr(ours.histo, field) == pytest.approx(getattr(theirs.histo, field))


def test_images_have_the_same_pixels():
    flawed = rand(1, 3, 3, 3)
    flawed[0, 1, 1, 2], flawed[0, 0, 0, 0] = np.nan, np.inf
    cases = [
        rand(5, 4, 6, 1),
        rand(2, 3, 5, 3, low=0),
        ints(256, 1, 2, 2, 4, dtype=np.uint8),
        np.zeros((1, 2, 2, 1), np.float32),
        np.zeros((0, 2, 2, 1), np.float32),
        flawed,
    ]

    def build(tf):
        for batch in cases:
            tf.summary.image("picture", batch)
        tf.summary.image("one", cases[0], max_outputs=1)

    def pixels(image):
        return np.asarray(require("PIL.Image").open(io.BytesIO(image.encoded_image_string)))

    for ours, theirs in both(build):
        np.testing.assert_array_equal(pixels(ours.image), pixels(theirs.image))
        ours.image.ClearField("encoded_image_string")
        theirs.image.ClearField("encoded_image_string")
        assert ours == theirs


@pytest.mark.parametrize(
    ("build", "value", "match"),
    [
        (lambda tf, x: tf.summary.scalar("s", x), rand(2), "not the same shape"),
        (lambda tf, x: tf.summary.histogram("h", x), [np.nan], "Nan in summary histogram for: h"),
        (lambda tf, x: tf.summary.histogram("h", x), [np.inf], "Infinity"),
        (lambda tf, x: tf.summary.image("i", x), rand(1, 2, 2, 2), "1, 3 or 4"),
        (lambda tf, x: tf.summary.text("t", x), rand(), "string"),
        (
            lambda tf, x: tf.summary.merge([tf.summary.scalar("s", x)] * 2),
            rand(),
            "Duplicate tag s",
        ),
        (lambda tf, x: tf.summary.merge([tf.as_string(x)]), rand(), "not a serialized Summary"),
        (lambda tf, x: tf.summary.merge([]), rand(), "nothing to merge"),
    ],
)
def test_errors(build, value, match):
    check_error(build, value, match=match)


def test_merge_all_of_nothing_and_of_a_scope():
    assert tfmini.summary.merge_all() is None
    for name in ("train/loss", "test/loss"):
        tfmini.summary.scalar(name, 1.0)
    with tfmini.Session() as session:
        merged = tfmini.Summary.FromString(session.run(tfmini.summary.merge_all(scope="test")))
    assert [value.tag for value in merged.value] == ["test/loss"]
