import numpy as np
import pytest

import tfmini as tf
from tests.support.differential import check_error, check_op, rand
from tests.support.oracle import tensorflow


def nesting(tf):
    with tf.name_scope("ops"), tf.variable_scope("a") as a:
        yield tf.get_variable("v", [1]), tf.constant(0), a.original_name_scope
        with tf.variable_scope("b", dtype=tf.float64) as b:
            yield tf.get_variable("v", []), tf.get_variable("v2", []).dtype.name
    with tf.variable_scope("a"):
        yield tf.Variable(0), tf.get_variable("w", [1])
    with tf.variable_scope("c"), tf.variable_scope(b) as again:
        yield tf.constant(0), tf.get_variable("x", []), again.original_name_scope
    with tf.variable_scope(a, auxiliary_name_scope=False), tf.name_scope(a.original_name_scope):
        yield tf.constant(0), a.trainable_variables()
    with tf.variable_scope("d", auxiliary_name_scope=False), tf.variable_scope("") as empty:
        yield tf.constant(0), empty.name
    with tf.variable_scope(tf.get_variable_scope(), reuse=True):
        yield tf.get_variable("a/v"), tf.constant(0)
    yield tf.get_local_variable("local", [1]), tf.local_variables(), tf.trainable_variables()


def default_names(tf):
    def layer():
        with tf.variable_scope(None, "layer"):
            return tf.get_variable("w", [1]), tf.constant(0)

    yield layer(), layer()
    with tf.variable_scope("model") as model:
        yield layer(), layer()
    with tf.variable_scope("model", reuse=True):
        yield layer(), layer()
    for _ in range(2):
        with tf.variable_scope(model, reuse=tf.AUTO_REUSE):
            yield layer(), layer(), layer()
    yield layer()


def reuse(tf):
    with tf.variable_scope("a") as a:
        v = tf.get_variable("v", initializer=[1.0, 2.0])
        a.reuse_variables()
        with tf.variable_scope("inner", reuse=False) as inner:
            yield inner.reuse, a.reuse
        yield tf.get_variable("v") is v
    yield tf.get_variable_scope().reuse


def getters_and_regularizers(tf):
    def renaming(suffix):
        return lambda getter, name, *args, **kwargs: getter(name + suffix, *args, **kwargs)

    with tf.variable_scope("a", custom_getter=renaming("_outer"), regularizer=tf.negative):
        yield tf.get_variable("plain", [1], regularizer=tf.no_regularizer)
        with tf.variable_scope("b", custom_getter=renaming("_inner")):
            yield tf.get_variable("v", [1])
    yield tf.get_collection(tf.GraphKeys.REGULARIZATION_LOSSES)


def templates(tf):
    def scaled(x, size):
        return x * tf.get_variable("w", [size])

    first, second = (tf.make_template("t", scaled, size=2) for _ in range(2))
    early = tf.make_template("early", scaled, True, size=1)
    with tf.variable_scope("outer"):
        yield first(1.0), early(1.0)
    yield first(1.0), second(1.0), second(1.0), early(1.0)
    yield first.trainable_variables, second.variable_scope_name


def partitions(tf):
    partitioners = [
        tf.fixed_size_partitioner(3),
        tf.fixed_size_partitioner(9, axis=1),
        tf.variable_axis_size_partitioner(50),
        tf.variable_axis_size_partitioner(1, max_shards=2),
        tf.min_max_variable_partitioner(8, min_slice_size=64),
    ]
    for index, partitioner in enumerate(partitioners):
        with tf.variable_scope(f"s{index}", partitioner=partitioner):
            whole, scalar = tf.get_variable("p", [10, 4]), tf.get_variable("scalar", [])
        with tf.variable_scope(f"s{index}", reuse=True):
            yield scalar, tf.get_variable("p", [10, 4]) is whole
    tf.train.AdamOptimizer().minimize(tf.reduce_sum(whole))
    parts = [v._save_slice_info for v in tf.global_variables() if v._save_slice_info]
    yield [(part.full_name, part.spec) for part in parts]


@pytest.mark.parametrize(
    "program", [nesting, default_names, reuse, getters_and_regularizers, templates, partitions]
)
def test_names_are_tensorflows(program):
    def names(tf):
        with tf.Graph().as_default():
            found = tf.nest.flatten([list(program(tf)), tf.global_variables()])
        return [getattr(each, "name", each) for each in found]

    assert names(tf) == names(tensorflow())


def test_a_partitioned_variable_acts_as_the_whole():
    value = rand(5, 2)

    def build(tf, x):
        with tf.variable_scope("s", partitioner=tf.fixed_size_partitioner(2)):
            drawn, given = tf.get_variable("a", [5, 2]), tf.get_variable("b", [5, 2], None, value)
        return tf.multiply(drawn, x), tf.add(given, x), tf.group(given.assign_add(x))

    check_op(build, rand(5, 2), runs=2)


def twice(tf, reuse, **second):
    with tf.variable_scope("s"):
        tf.get_variable("v", [2])
    with tf.variable_scope("s", reuse=reuse):
        return tf.get_variable(**{"name": "v"} | second)


def unshared_template(tf):
    template = tf.make_template("t", lambda: tf.Variable(1.0))
    return template(), template()


@pytest.mark.parametrize(
    ("build", "match"),
    [
        (lambda tf: twice(tf, None, shape=[2]), r"already exists \(test_scopes.py"),
        (lambda tf: twice(tf, True, name="w", shape=[2]), "does not exist"),
        (lambda tf: twice(tf, True, shape=[3]), "shape"),
        (lambda tf: twice(tf, True, dtype=tf.int32), "int32"),
        (lambda tf: tf.get_variable("v"), "full shape"),
        (lambda tf: tf.get_variable("v", [1], initializer=[1.0]), "constant"),
        (lambda tf: tf.get_variable("v", [4, 4], partitioner=lambda shape, dtype: [2, 2]), "axis"),
        (lambda tf: tf.variable_scope(None).__enter__(), "default_name"),
        (unshared_template, "get_variable"),
    ],
)
def test_bad_requests(build, match):
    check_error(build, match=match)


def test_default_names_follow_tensorflows_through_jumps():
    def names(tf, seed):
        rng, opened = np.random.default_rng(seed), [tf.get_variable_scope()]

        def descend(depth):
            for _ in range(3 if depth else 0):
                name, jump = str(rng.choice(["a", "b", "a_1"])), opened[rng.integers(len(opened))]
                arguments = [(name,), (None, name), (None, name), (jump,)][rng.integers(4)]
                with tf.variable_scope(*arguments) as scope:
                    opened.append(scope)
                    descend(depth - 1)

        descend(4)
        return [scope.name for scope in opened]

    for seed in range(10):
        with tf.Graph().as_default(), tensorflow().Graph().as_default():
            assert names(tf, seed) == names(tensorflow(), seed)
