import itertools

import numpy as np
import pytest

import tfmini as tf
from tests.support.differential import check_error, check_op, rand
from tests.support.oracle import tensorflow
from tests.support.runtime import TASKS, open_session


def repeat(tf, count, step, start, **options):
    loop = (lambda i, _: i < count), (lambda i, value: (i + 1, step(i, value)))
    return tf.while_loop(*loop, [0, start], **options)[1]


def pushed():
    """The forward tensors that the loops' gradients really save."""
    ops = tf.get_default_graph().get_operations()
    awaited = {source for op in ops for source in op.control_inputs}
    return [op.inputs[1] for op in ops if op.type == "StackPushV2" and op in awaited]


@pytest.mark.parametrize("n", [0, 3])
def test_variables_invariants_and_their_gradients(n):
    def build(tf, n, x, w):
        def step(i, state):
            a, b = state["pair"]
            return {"pair": (tf.tanh(tf.matmul(b, w * 2)), a * b + x), "same": x}

        return repeat(tf, n, step, {"pair": (x, x + 1), "same": -x})

    check_op(build, np.int32(n), rand(3, 2), rand(2, 2))


def test_loops_and_branches_nested_both_ways():
    def build(tf, x, w):
        def inner(i, a):
            def choose(j, b):
                return tf.cond(tf.equal(j % 2, 0), lambda: tf.sin(b * w), lambda: b * a)

            return tf.cond(tf.equal(i, 1), lambda: a * w, lambda: repeat(tf, i + 1, choose, a))

        return [
            tf.cond(x[0] * sign > 0, lambda: repeat(tf, 3, inner, x), lambda: w) for sign in (1, -1)
        ]

    check_op(build, rand(2), rand(2))


def test_a_growing_variable_and_a_limit():
    def build(tf, x):
        invariants = [tf.TensorShape([]), tf.TensorShape([None, 2])]
        grow = lambda i, a: tf.concat([a, a * a], 0)  # noqa: E731
        return (
            repeat(tf, 2, grow, x, shape_invariants=invariants),
            tf.while_loop(lambda a: True, lambda a: a * x, [x], maximum_iterations=2),
            repeat(tf, 2, lambda i, a: a * x, x, back_prop=False),
        )

    check_op(build, rand(1, 2), unknown_shapes=False)


def test_sparse_look_ups_in_a_loop():
    def build(tf):
        table = tf.Variable(np.linspace(0, 1, 10).reshape(5, 2))

        def step(i, a):
            rows = tf.cond(i < 2, lambda: tf.gather(table, [i, 4]), lambda: a)
            return a * rows + tf.gather(table, [0, i])

        result = repeat(tf, 3, step, np.ones((2, 2)))
        assert isinstance(tf.gradients(result, table)[0], tf.IndexedSlices)
        return result, repeat(tf, 0, step, np.ones((2, 2)))

    check_op(build, compiled=["TensorArrayConcatV3"])


def test_the_rows_of_a_sparse_gradient_are_joined_once_after_the_loop():
    table = tf.Variable([1.0, 2.0, 3.0])
    other = tf.ones([1])
    total = repeat(tf, 3, lambda i, a: a * tf.gather(table, [i]) * other, tf.ones([1]))
    rows, to_other = tf.gradients(total, [table, other])
    (second,) = tf.gradients([rows.values, to_other * 0], table)
    assert rows.values.op.type == rows.indices.op.type == "TensorArrayConcatV3"
    with open_session() as session:
        session.run(table.initializer)
        found = session.run([rows.indices, rows.values, tf.convert_to_tensor(second)])
    assert [each.tolist() for each in found] == [[2, 1, 0], [2, 3, 6], [5, 4, 3]]


def test_a_sparse_loop_variable():
    def build(tf, x):
        def step(i, a):
            return tf.SparseTensor(a.indices, a.values * 2, a.dense_shape)

        return repeat(tf, 2, step, tf.SparseTensor([[0], [2]], x, [4]))

    check_op(build, rand(2), unknown_shapes=False)


def test_a_gradient_inside_the_body():
    def build(tf, x, w):
        return repeat(tf, 3, lambda i, a: a - 0.1 * tf.gradients(tf.square(a * w), a)[0], x)

    check_op(build, rand(2), rand(2))


def test_the_body_reads_gathers_from_and_updates_variables_on_a_ps():
    with tf.device(TASKS[2]):
        table, scale = tf.Variable([[1.0], [2.0], [3.0], [4.0]]), tf.Variable(1.0)

    def step(i, total):
        seen = total + tf.gather(table, i)[0] * scale
        with tf.control_dependencies([seen]):
            writes = [tf.scatter_add(table, [i + 1], [[10.0]]), scale.assign_add(1)]
        with tf.control_dependencies(writes):
            return i + 1, tf.identity(seen)

    with tf.device(TASKS[1]):
        _, total = tf.while_loop(lambda i, _: i < 3, step, [0, 0.0])
    with open_session(on_cluster=True) as session:
        session.run(tf.global_variables_initializer())
        assert session.run(total) == 1 * 1 + 12 * 2 + 13 * 3
        assert session.run(table).ravel().tolist() == [1, 12, 13, 14]


@pytest.mark.parametrize("jit", [False, True])
def test_training_inside_a_loop(jit):
    w = tf.Variable(0.0)

    def step(i):
        with tf.control_dependencies([i]):
            loss = tf.square(w - 1)
        with tf.control_dependencies([tf.train.GradientDescentOptimizer(0.25).minimize(loss)]):
            return i + 1

    steps = tf.while_loop(lambda i: i < 3, step, [0])
    with open_session(jit=jit) as session:
        session.run(w.initializer)
        assert (session.run(steps), session.run(w)) == (3, 0.875)


def test_the_body_may_wait_for_an_op_outside():
    count = tf.Variable(0)
    once = count.assign_add(1)

    def step(i):
        with tf.control_dependencies([once]):
            return i + 1

    with open_session() as session:
        session.run(count.initializer)
        assert session.run(tf.while_loop(lambda i: i < 3, step, [0])) == 3
        assert session.run(count) == 1


def test_a_gradient_changes_no_node_that_a_session_holds():
    x = tf.placeholder(tf.float32, [])
    y = repeat(tf, 2, lambda i, a: repeat(tf, 2, lambda j, b: b * x, a), x)
    before = [str(op) for op in x.graph.get_operations()]
    with open_session() as session:
        assert session.run(y, {x: 2}) == 32
        for _ in range(2):
            assert session.run(tf.gradients(y, x), {x: 2}) == [80]
    assert [str(op) for op in x.graph.get_operations()[: len(before)]] == before


def test_only_what_the_gradient_needs_is_saved():
    x, w = tf.placeholder(tf.float32, [4, 2]), tf.placeholder(tf.float32, [2, 2])
    y = repeat(tf, 3, lambda i, a: tf.tanh(tf.matmul(a, tf.exp(w)) * 2 + 1), x)
    tf.gradients(y, x)
    assert [tensor.op.type for tensor in pushed()] == ["Tanh"]


def test_a_shape_is_saved_in_place_of_a_value():
    x = tf.placeholder(tf.float32, [None])
    tf.gradients(repeat(tf, 3, lambda i, a: a + x, x), x)
    assert [tensor.op.type for tensor in pushed()] == ["Shape"]


def leak(tf, x):
    made = []
    repeat(tf, 2, lambda i, a: made.append(a + 1) or a, x)
    return made[0] + 1


@pytest.mark.parametrize(
    ("build", "match"),
    [
        (lambda tf, x: repeat(tf, 2, lambda i, a: tf.concat([a, a], 0), x), "shape_invariants"),
        (lambda tf, x: repeat(tf, 2, lambda i, a: (a, a), x), "structure of loop_vars"),
        (lambda tf, x: tf.while_loop(lambda: True, lambda: x, []), "empty"),
        (lambda tf, x: tf.while_loop(x, x, [x]), "must be a function"),
        (leak, "cannot be used outside"),
    ],
)
def test_errors(build, match):
    check_error(build, rand(2), match=match)


def test_gradients_of_gradients_equal_those_of_the_unrolled_loop():
    x, w = tf.placeholder(tf.float64, [2]), tf.placeholder(tf.float64, [2])

    def derivatives(loop, choose):
        def inner(j, b):
            return choose(j < 1, lambda: tf.sin(b * w), lambda: b * b + x)

        results = [loop(2, lambda i, a: tf.tanh(loop(i + 1, inner, a)) * a, x)]
        for _ in range(3):
            results += [tf.add_n([tf.square(g) for g in tf.gradients(results[-1], [x, w])])]
        return results

    def unrolled(count, step, value):
        for index in range(count):
            value = step(index, value)
        return value

    looped = derivatives(lambda *arguments: repeat(tf, *arguments), tf.cond)
    plain = derivatives(unrolled, lambda p, first, second: first() if p else second())
    feeds = {x.name: [0.3, -0.6], w.name: [0.9, 0.5]}
    with open_session() as session:
        got, want = session.run((looped, plain), feeds)
    np.testing.assert_allclose(got, want, 1e-9)

    oracle = tensorflow()  # which runs iterations at once, and so tries the order of the stacks
    with oracle.Graph().as_default(), oracle.Session() as session:
        graph_def = oracle.GraphDef.FromString(x.graph.as_graph_def().SerializeToString())
        oracle.import_graph_def(graph_def, name="")
        np.testing.assert_allclose(session.run(looped[2].name, feeds), want[2], 1e-9)


def test_a_gradient_penalty_through_scan():
    x = tf.constant(rand(3, 2, dtype=np.float64))

    def step(a, row):
        return tf.sin(a * row)

    def penalty_gradient(y):
        return tf.gradients(tf.square(tf.gradients(y, x)[0]), x)[0]

    unrolled = tf.stack(list(itertools.accumulate(tf.unstack(x), step)))
    with open_session() as session:
        got, want = session.run([penalty_gradient(y) for y in (tf.scan(step, x), unrolled)])
    np.testing.assert_allclose(got, want, 1e-9)


def test_a_loop_cannot_be_differentiated_in_each_iteration_of_another():
    x = tf.constant(1.0)
    y = repeat(tf, 2, lambda i, a: a * a, x)
    with pytest.raises(ValueError, match="runs once"):
        repeat(tf, 2, lambda i, a: a + tf.gradients(y, x)[0], x)


def test_an_inner_loop_spans_tasks_and_updates_a_variable_on_one():
    with tf.device(TASKS[2]):
        count = tf.Variable(0)

    def inner(j, _):
        with tf.control_dependencies([j]):
            return count.assign_add(1)

    with tf.device(TASKS[0]):
        last = repeat(tf, 2, lambda i, a: repeat(tf, 3, inner, a), 0)
    with open_session(on_cluster=True) as session:
        session.run(count.initializer)
        assert session.run(last) == 6


def test_a_failed_gradient_or_body_leaves_the_graph_usable():
    x = tf.constant(2.0)

    def step(i, a):
        with x.graph.gradient_override_map({"Identity": "TestsMissing"}):
            return tf.identity(a) * x

    y = repeat(tf, 2, step, x)
    with pytest.raises(LookupError):
        tf.gradients(y, x)
    with pytest.raises(ZeroDivisionError):
        repeat(tf, 2, lambda i, a: 1 / 0, y)
    with open_session() as session:
        assert session.run(y) == 8
