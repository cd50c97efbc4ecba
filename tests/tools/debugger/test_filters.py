"""A NaN is traced to where it began, and not to where it was noticed."""

import numpy as np
import pytest

import tfmini as tf


@pytest.fixture
def story(watcher):
    def tell(fetches, feeds=None):
        with tf.Session() as session:
            session.run(tf.global_variables_initializer())
            watcher.run(session, fetches, feeds)
        return watcher.say("nan")

    return tell


def test_a_nan_is_followed_back_through_an_infinity_and_past_a_harmless_one(story):
    p = tf.placeholder(tf.float32, [2], "p")
    harmless = tf.minimum(tf.exp(p + 1000), 1.0)
    log = tf.log(p * harmless)
    text = story(tf.reduce_sum(p * log), {p: [0.5, 0]})
    assert text.startswith("Log 'Log' made an infinity from finite inputs.")
    assert f"{log.op.origin}  log = tf.log(p * harmless)" in text
    assert "mul:0  float32[2]  0 to 0.5; [1] is 0" in text
    assert "It became NaN in Mul 'mul_1'" in text


def test_a_nan_in_a_gradient_names_the_forward_line(story):
    w = tf.Variable([0.0, 4.0])
    root = tf.sqrt(w, "root")
    text = story(tf.train.GradientDescentOptimizer(0.1).minimize(tf.reduce_sum(root)))
    assert f"as the gradient of 'root', {root.op.origin}  root = tf.sqrt" in text


@pytest.mark.parametrize("kind", ["fed", "constant", "variable"])
def test_a_nan_that_came_into_the_step_is_not_blamed_on_an_op(story, kind):
    make = {"fed": tf.placeholder_with_default, "constant": tf.constant, "variable": tf.Variable}
    source = make[kind]([np.nan], name="source", shape=[1])
    text = story(source * 2, {source: [np.nan]} if kind == "fed" else None)
    assert "'source' already held NaN" in text


def test_an_update_that_overflows_a_variable_is_the_cause(story):
    w = tf.Variable([3e38], name="w")
    text = story(tf.assign_add(w, [3e38], name="grow"))
    assert text.startswith("AssignAdd 'grow' made an infinity") and "w:0  float32[1]  3e+38" in text


def test_an_infinity_is_followed_round_a_loop(story):
    def body(i, x):
        return i + 1, (x - x) + tf.divide(1.0, 2 - i, "ratio")

    text = story(tf.while_loop(lambda i, _: i < 5, body, [0.0, 0.0]))
    assert "'while/ratio' made an infinity from finite inputs in iteration 2." in text
    assert "It became NaN in Sub" in text


def test_a_finite_step_says_so(story):
    assert story(tf.constant(1.0) * 2) == "Every tensor of run 1 is finite."


def test_the_filter_takes_any_tensor():
    cases = [[1.0], [np.inf], [complex(0, np.nan)], [1], np.array([b"nan"], object), []]
    assert [tf.debug.has_inf_or_nan(None, each) for each in cases] == [0, 1, 1, 0, 0, 0]
