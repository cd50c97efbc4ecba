"""A loop is part of the one native call, whatever its length, its shapes and its body."""

import threading

import numpy as np
import pytest

import tfmini as tf
from tests.support.compiled import compare, compare_runs, native_calls
from tests.support.differential import ints, rand
from tests.support.runtime import open_session

LENGTHS = (5, 3, 1, 17, 70, 2)


def with_dropout(cell):
    return tf.nn.rnn_cell.DropoutWrapper(cell, output_keep_prob=0.7, seed=1)


def sequences(x, ends, width=3):
    cases = [(2, 37), (3, 3), (3, 16), (1, 21), (17, 1)]
    return [{x: rand(rows, n, width), ends: [n] + [n // 2] * (rows - 1)} for rows, n in cases]


@pytest.mark.parametrize("wrap", [lambda cell: cell, with_dropout])
@pytest.mark.parametrize("kind", ["BasicLSTMCell", "GRUCell"])
def test_a_recurrence_trains_on_any_batch(kind, wrap):
    tf.set_random_seed(0)
    x, ends = tf.placeholder(tf.float32, [None, None, 3]), tf.placeholder(tf.int32, [None])
    cells = [wrap(getattr(tf.nn.rnn_cell, kind)(5)) for _ in range(2)]
    outputs, state = tf.nn.bidirectional_dynamic_rnn(*cells, x, ends, dtype=tf.float32)
    loss = tf.reduce_mean(tf.square(outputs)) + tf.reduce_mean(state)
    fetches = [outputs, state, tf.gradients(loss, x), tf.train.AdagradOptimizer(0.1).minimize(loss)]
    assert len(compare_runs(fetches, sequences(x, ends))) == 2


def test_iterations_that_no_sequence_reaches_give_zeros():
    x, ends = tf.placeholder(tf.float32, [None, None, 3]), tf.placeholder(tf.int32, [None])
    tf.set_random_seed(0)
    outputs, _ = tf.nn.dynamic_rnn(tf.nn.rnn_cell.GRUCell(4), x, ends, dtype=tf.float32)
    feeds = [{x: rand(2, n, 3), ends: [n // 3, 0]} for n in (9, 6, 2, 30)]
    compare_runs([outputs, tf.gradients(outputs**2, x)], feeds)


def test_a_raw_rnn_feeds_its_own_choices_back():
    tf.set_random_seed(0)
    start, ends = tf.placeholder(tf.int64, [None]), tf.placeholder(tf.int32, [None])
    cell, table = tf.nn.rnn_cell.GRUCell(6), tf.Variable(rand(6, 3))

    def advance(time, output, state, loop_state):
        ids = start if output is None else tf.argmax(output, 1)
        state = cell.zero_state(tf.size(start), tf.float32) if output is None else state
        return time >= ends, tf.gather(table, ids), state, output, None

    outputs = tf.nn.raw_rnn(cell, advance)[0].stack()
    train = tf.train.AdamOptimizer(0.01).minimize(tf.reduce_sum(outputs**2))
    feeds = [{start: ints(6, n), ends: ints(9, n, low=1)} for n in LENGTHS]
    assert len(compare_runs([outputs, train], feeds)) == 2


@pytest.mark.parametrize("reverse", [False, True])
def test_a_scan_runs_either_way(reverse):
    x = tf.placeholder(tf.float32, [None, 2])
    y = tf.scan(lambda a, b: tf.tanh(a + b), x, tf.ones([2]), reverse=reverse)
    compare_runs([y, tf.gradients(y, x)], [{x: rand(n, 2)} for n in LENGTHS])


def test_nested_loops_have_gradients():
    x, w = tf.placeholder(tf.float32, [None, None, 2]), tf.Variable(rand(2))

    def step(a, b):
        return tf.cond(b[0] > 0, lambda: tf.tanh(a * w + b), lambda: a * 0.5)

    y = tf.map_fn(lambda rows: tf.scan(step, rows, tf.ones([2])) * rows, x)
    feeds = [{x: rand(n, m, 2)} for n, m in zip(LENGTHS, LENGTHS[::-1])]
    assert len(compare_runs([y, tf.gradients(y * y, [x, w])], feeds)) == 2


def test_an_inner_loop_may_have_another_length_in_each_iteration():
    x, counts = tf.placeholder(tf.float32, [None, 4]), tf.placeholder(tf.int32, [None])

    def head(pair):
        row, count = pair
        return tf.foldl(lambda a, b: tf.sin(a) + b, row[:count], 0.5)

    y = tf.map_fn(head, (x, counts), tf.float32)
    feeds = [{x: rand(n, 4), counts: ints(5, n, low=1)} for n in LENGTHS]
    compare_runs([y, tf.gradients(y, x)], feeds)


def test_a_sampler_grows_its_cache_until_it_draws_the_end():
    tf.set_random_seed(3)
    first, table = tf.placeholder(tf.int64, [None]), tf.Variable(rand(30, 8))

    def draw(words, cache):
        query = tf.gather(table, words[:, -1:])
        cache = tf.concat([cache, query], 1)
        mixed = tf.matmul(tf.nn.softmax(tf.matmul(query, cache, transpose_b=True)), cache)
        logits, ids = tf.nn.top_k(tf.matmul(mixed[:, 0], table, transpose_b=True) / 9, 20)
        return tf.concat(
            [words, tf.gather(tf.to_int64(ids), tf.multinomial(logits, 1), batch_dims=1)], 1
        ), cache

    initial = [first[:, None], tf.zeros([tf.size(first), 0, 8])]
    shapes = [tf.TensorShape([None, None]), tf.TensorShape([None, None, 8])]
    result = tf.while_loop(lambda words, _: words[0, -1] % 7 > 0, draw, initial, shapes)
    assert len(compare_runs(result, [{first: ints(30, n)} for n in LENGTHS])) == 2


def test_a_growing_tensor_has_a_gradient():
    x, count = tf.placeholder(tf.float32, [None, 2]), tf.placeholder(tf.int32, [])
    grow = lambda i, y: (i + 1, tf.concat([y, tf.tanh(y[-1:] * x[:1])], 0))  # noqa: E731
    shapes = [tf.TensorShape([]), tf.TensorShape([None, 2])]
    _, y = tf.while_loop(lambda i, _: i < count, grow, [0, x], shapes)
    feeds = [{x: rand(n, 2), count: trips} for n, trips in zip(LENGTHS, (3, 4, 0, 1, 9, 70))]
    compare_runs([y, tf.gradients(y * y, x)], feeds)


def filling(element, count, size=0, condition=lambda total: True):
    """A loop that writes `element(i, array)` at each `i`, and adds them up."""

    def body(i, total, array):
        value = element(i, array)
        return i + 1, total + value, array.write(i, value)

    empty = tf.TensorArray(tf.float32, size, not size, False, element_shape=[])
    _, total, array = tf.while_loop(
        lambda i, total, _: (i < count) & condition(total), body, [0, 0.0, empty]
    )
    return [total, array.stack(), array.size()]


def from_the_last(i, array):
    return array.read(tf.maximum(i - 1, 0)) + 1


def with_an_update(i, _):
    return tf.identity(tf.Variable(lambda: 0.0).assign_add(tf.to_float(i)))


def with_a_branch(i, _):
    return tf.cond(i % 3 > 0, lambda: tf.to_float(i), lambda: 0.5)


@pytest.mark.parametrize("element", [from_the_last, with_an_update, with_a_branch])
def test_an_iteration_sees_what_the_earlier_ones_did(element):
    compare_runs(filling(element, 200, size=200), [{}, {}])


def test_an_array_grows_until_the_loop_ends_on_its_own_work():
    limit = tf.placeholder(tf.float32, [])
    fetches = filling(lambda i, _: tf.to_float(i), 9999, condition=lambda total: total < limit)
    assert len(compare_runs(fetches, [{limit: n} for n in (500, 0, 1, 90_000)])) == 1


def test_the_tensors_in_an_array_may_differ_in_length():
    x = tf.placeholder(tf.float32, [None, 2])
    empty = tf.TensorArray(tf.float32, tf.shape(x)[0], clear_after_read=False, infer_shape=False)
    fill = lambda i, array: (i + 1, array.write(i, x[i:] * 2))  # noqa: E731
    _, array = tf.while_loop(lambda i, _: i < tf.shape(x)[0], fill, [0, empty])
    compare_runs([array.concat(), array.read(0)], [{x: rand(n, 2)} for n in LENGTHS])


def test_variables_that_trade_places_keep_their_values():
    def build(x, xs):
        total = tf.Variable(0.0)

        def body(i, a, b):
            with tf.control_dependencies([total.assign_add(tf.reduce_mean(a))]):
                return i + 1, b[::-1] * 0.5 + xs[i % 7], a

        return tf.while_loop(lambda i, *_: i < 500, body, [0, x, x * 2])

    assert len(compare(build, rand(11), rand(7, 11), runs=2)) == 1


def test_a_value_that_was_read_outlasts_the_updates_of_later_iterations():
    v = tf.Variable(rand(5000))

    def body(i, before, rows):
        now = v.read_value()
        with tf.control_dependencies([now]), tf.control_dependencies([v.assign_add(now * 0.5)]):
            return i + 1, now, rows.write(i, now - before)

    initial = [0, v.read_value(), tf.TensorArray(tf.float32, 4)]
    _, last, rows = tf.while_loop(lambda i, *_: i < 4, body, initial)
    compare_runs([last, rows.stack()], [{}, {}])


def test_a_model_trains_inside_a_loop():
    ids, table = tf.placeholder(tf.int32, [None, 3]), tf.Variable(rand(20, 4))

    def body(i):
        loss = tf.reduce_sum(tf.sin(tf.gather(table, ids[i])))
        with tf.control_dependencies([tf.train.GradientDescentOptimizer(0.1).minimize(loss)]):
            return i + 1

    loop = tf.while_loop(lambda i: i < tf.shape(ids)[0], body, [0])
    compare_runs(loop, [{ids: ints(20, n, 3)} for n in LENGTHS])


def test_random_numbers_differ_in_each_iteration_and_each_run():
    def build(x):
        body = lambda i, y: (i + 1, y + tf.random_uniform([3]) * tf.random_normal([3]))  # noqa: E731
        return tf.while_loop(lambda i, _: i < 40, body, [0, x])

    assert len(compare(build, rand(3), runs=3)) == 1


def read_twice():
    array = tf.TensorArray(tf.float32, 40).unstack(tf.zeros([40]))
    return filling(lambda i, _: array.read(tf.minimum(i, 20)), 40)


def written_twice():
    write = lambda i, array: (i + 1, array.write(i % 20, 1.0))  # noqa: E731
    return tf.while_loop(lambda i, _: i < 40, write, [0, tf.TensorArray(tf.float32, 40)])[1].read(0)


def of_changing_shape():
    write = lambda i, array: (i + 1, array.write(i, tf.zeros([i // 9])))  # noqa: E731
    return tf.while_loop(lambda i, _: i < 40, write, [0, tf.TensorArray(tf.float32, 40)])[1].read(0)


def after_updates():
    trips, noise = tf.Variable(0.0), tf.Variable(0.0)

    def element(i, _):
        value = tf.gather(tf.range(20.0), i)
        with tf.control_dependencies([value]):
            return trips.assign_add(1.0) + noise.assign_add(tf.random_uniform([], seed=1))

    return filling(element, 40)


@pytest.mark.parametrize(
    "build",
    [
        lambda: filling(lambda i, _: tf.to_float(i), 40, size=20),
        lambda: filling(lambda i, _: tf.range(20.0)[i], 40),
        read_twice,
        written_twice,
        of_changing_shape,
        after_updates,
    ],
)
def test_an_error_and_the_variables_after_it_are_the_references(build):
    fetches, outcomes = build(), []
    for jit in (False, True):
        with open_session(jit=jit) as session:
            session.run(tf.global_variables_initializer())
            with pytest.raises(tf.errors.OpError) as raised:
                session.run(fetches)
            outcomes.append((raised.type, raised.value.message, session.run(tf.global_variables())))
    assert outcomes[0] == outcomes[1]


def test_a_timeout_ends_an_endless_loop_and_keeps_its_iterations():
    trips = tf.Variable(0, dtype=tf.int64)
    endless = tf.while_loop(lambda n: n >= 0, lambda n: trips.assign_add(1) + n * 0, [np.int64(0)])
    with open_session(jit=True) as session:
        session.run(trips.initializer)
        while session.run(trips) < 100_000:  # more than NumPy would run; the first wait is LLVM's
            with pytest.raises(tf.errors.DeadlineExceededError):
                session.run(endless, options=tf.RunOptions(timeout_in_ms=200))


def test_other_steps_reach_a_variable_that_an_endless_loop_changes():
    count, errors = tf.Variable(np.zeros(2, np.int64)), []
    endless = tf.while_loop(lambda n: n >= 0, lambda n: count.assign_add([1, 0])[0], [np.int64(0)])
    mark = count.assign_add([0, 1])

    def run():
        with pytest.raises(tf.errors.CancelledError) as caught:
            session.run(endless)
        errors.append(caught.value)

    with open_session(jit=True) as session:
        session.run(count.initializer)
        thread = threading.Thread(target=run)
        thread.start()
        seen = [session.run(mark)]
        while len({each[0] for each in seen}) < 5:
            seen.append(session.run(mark))
        assert [each[1] for each in seen] == list(range(1, len(seen) + 1))
    thread.join(60)
    assert errors


def test_a_loop_that_waits_for_another_step_sees_its_write():
    flag, started = tf.Variable(False), tf.Variable(0)
    waiting = tf.while_loop(lambda _: ~flag.read_value(), lambda _: started.assign(1), [0])
    with open_session(jit=True) as session:
        session.run(tf.global_variables_initializer())
        thread = threading.Thread(target=session.run, args=[waiting], daemon=True)
        thread.start()
        while not session.run(started):
            pass
        session.run(flag.assign(True))
        thread.join(60)
        assert not thread.is_alive()


def test_a_loop_that_calls_python_has_its_body_compiled():
    x = tf.placeholder(tf.float32, [None, 2])
    step = lambda a, b: tf.tanh(a + tf.reshape(tf.py_func(np.sin, [b * 2], b.dtype), [2]))  # noqa: E731
    y = tf.scan(step, x)
    assert compare_runs(y, [{x: rand(n, 2)} for n in LENGTHS], native=False)


def test_a_trace_charges_a_loop_to_the_nodes_of_its_body():
    y = tf.scan(lambda a, b: tf.tanh(a + b, "squash"), tf.random_uniform([32, 2]), tf.ones([2]))
    metadata, options = tf.RunMetadata(), tf.RunOptions(trace_level=tf.RunOptions.FULL_TRACE)
    with open_session(jit=True) as session, native_calls() as calls:
        session.run(y, options=options, run_metadata=metadata)
    traced = {n.node_name for task in metadata.step_stats.dev_stats for n in task.node_stats}
    assert len(set(calls)) == 1 and "scan/while/squash" in traced & set(metadata.compiled_nodes)
    assert not any("#" in name for name in [*traced, *metadata.compiled_nodes])


@pytest.mark.parametrize(
    "pick",
    [
        lambda x, i: x[i],
        lambda x, i: x[1, None, ::-1, i],
        lambda x, i: x[..., i, 1:],
        lambda x, i: x[..., i, 0],
    ],
)
def test_an_index_may_be_computed(pick):
    def build(x, ids):
        return pick(x, tf.reduce_sum(ids) - 2) * 2

    assert len(compare(build, rand(3, 4, 5), ints(1, 20))) == 1
