"""Whole models on the GPU and on the CPU: training, checkpoints, repeatability, changing shapes."""

import functools
import itertools
import os
import tempfile
from collections.abc import Callable

import jax.monitoring
import numpy as np

import tfmini as tf
from benchmarks.gpu.devices import (
    Check,
    Placement,
    assert_close,
    assert_ran_on_gpu,
    assert_same_bits,
    graph_on_gpu,
    open_cpu,
    open_gpu,
    read_variables,
    run_traced,
)
from benchmarks.speed.models import changing_shapes, fixed_shapes, real_size
from benchmarks.speed.models.builder import (
    Array,
    Feeds,
    Fetches,
    Framework,
    Model,
    Workload,
)

STEPS = 3
LOSS_TOLERANCE = 1e-3
# Of the distance that training has moved the weights. Single weights cannot be compared: rounding
# flips a ReLU here and there, and Adam takes a full step along a gradient that is only noise.
MOVEMENT_TOLERANCE = 0.02
PRODUCTS = {"MatMul", "BatchMatMulV2", "Conv2D"}

# The slowest to compile come first, so that none is left to run alone at the end.
MODELS: dict[str, Workload] = {
    "resnet_block": real_size.resnet_block,
    "seq2seq": changing_shapes.seq2seq,
    "bert_block": functools.partial(real_size.bert_block, batch=2, length=64),
    "attention": changing_shapes.attention,
    "sentences": changing_shapes.sentences,
    "images": changing_shapes.images,
    "lstm": fixed_shapes.lstm,
    "attention_fixed": fixed_shapes.attention_fixed,
    "resnet": fixed_shapes.resnet,
    "gru_scan": fixed_shapes.gru_scan,
    "cnn": fixed_shapes.cnn,
    "wide_deep": functools.partial(fixed_shapes.wide_deep, rows=50_000),
    "vae": fixed_shapes.vae,
    "word2vec": fixed_shapes.word2vec,
    "mlp": fixed_shapes.mlp,
}
# These have sizes that depend on data, so only their products must run on the GPU.
PARTLY_ON_CPU = {"sentences"}
# A rehearsal leaves these out, as they take a CPU long to compile.
LARGE = {f"model/{name}" for name in list(MODELS)[:8]} - {"model/sentences"}


def _train(session: tf.Session, fetches: Fetches, batches: list[Feeds]) -> tuple[Array, Placement]:
    """The losses, and where the first step ran. The CPU may take later ones, if shapes change."""
    (loss, _), on_gpu = run_traced(session, fetches, batches[0])
    return np.array([loss, *(session.run(fetches, feeds)[0] for feeds in batches[1:])]), on_gpu


def _build(
    workload: Workload, steps: int = STEPS
) -> tuple[Fetches, list[Feeds], Callable[[tf.Session], object]]:
    model = Model(tf)
    fetches = workload(tf, model)
    batches = list(itertools.islice(model.batches(seed=1), steps))
    initializer = tf.global_variables_initializer()
    return fetches, batches, lambda session: session.run(initializer, model.initial_values)


def _weights(session: tf.Session) -> Array:
    return np.concatenate([each.ravel() for each in session.run(tf.trainable_variables())])


def _assert_moved_alike(got: Array, want: Array, start: Array) -> str:
    error = np.linalg.norm(got - want) / np.linalg.norm(want - start)
    assert error < MOVEMENT_TOLERANCE, f"the weights differ by {error:.1%} of what they moved"
    return f"weights within {error:.0e}"


def train_on_both(name: str) -> str:
    with graph_on_gpu():
        fetches, batches, initialize = _build(MODELS[name])
        with open_gpu() as gpu, open_cpu() as cpu:
            initialize(gpu)
            initialize(cpu)
            start = _weights(cpu)
            got, on_gpu = _train(gpu, fetches, batches)
            assert_close(got, _train(cpu, fetches, batches)[0], "the losses", LOSS_TOLERANCE)
            agreement = _assert_moved_alike(_weights(gpu), _weights(cpu), start)
    excused = {op.type for op in on_gpu} - PRODUCTS if name in PARTLY_ON_CPU else ()
    return f"{agreement}  {assert_ran_on_gpu(on_gpu, but=excused)}"


def checkpoint() -> str:
    """Trains on the GPU, the CPU and the GPU again, and ends where the CPU alone does."""
    with graph_on_gpu(), tempfile.TemporaryDirectory() as folder:
        fetches, batches, initialize = _build(fixed_shapes.mlp)
        saver, path = tf.train.Saver(), os.path.join(folder, "model")
        with open_cpu() as session:
            initialize(session)
            start, saved = _weights(session), read_variables(session)
            saver.save(session, path)
            want_losses, _ = _train(session, fetches, batches * 3)
            want = _weights(session)
        losses: list[float] = []
        for open_session in (open_gpu, open_cpu, open_gpu):
            with open_session() as session:
                saver.restore(session, path)
                assert_same_bits(read_variables(session), saved, "the checkpoint changed")
                some_losses, on_gpu = _train(session, fetches, batches)
                if open_session is open_gpu:
                    assert_ran_on_gpu(on_gpu)
                saver.save(session, path)
                saved, got = read_variables(session), _weights(session)
                losses.extend(some_losses)
    assert_close(losses, want_losses, "the losses", LOSS_TOLERANCE)
    return _assert_moved_alike(got, want, start)


def _prone_to_races(tf: Framework, m: Model) -> Fetches:
    """The gradients that a GPU would add up with atomics: of look-ups, filters and pools."""
    x = tf.gather(m.weights(20, 8, scale=1), m.ints(20, 32, 16, 16))
    x = tf.nn.conv2d(tf.nn.dropout(x, rate=0.1), m.weights(3, 3, 8, 16), [1, 1, 1, 1], "SAME")
    x = tf.reduce_mean(tf.nn.max_pool(x, 3, 2, "SAME"), [1, 2])
    loss = m.classify(m.dense(x, 16, 5), 32, 5)
    return loss, tf.train.GradientDescentOptimizer(0.1).minimize(loss)


def runs_repeat() -> None:
    def run() -> dict[str, Array]:
        jax.clear_caches()  # XLA may choose other kernels each time that it compiles
        with graph_on_gpu():
            fetches, batches, initialize = _build(_prone_to_races, steps=10)
            with open_gpu() as session:
                initialize(session)
                assert_ran_on_gpu(_train(session, fetches, batches)[1])
                return read_variables(session)

    assert_same_bits(run(), run(), "a second run gave other bits")


def changing_batch_sizes() -> str:
    """Every step has a new size of batch. All are right, and XLA stops compiling."""
    events: list[str] = []
    counts, steps_on_gpu = [], 0
    jax.monitoring.register_event_duration_secs_listener(
        lambda event, duration_secs, **_: events.append(event)
    )
    rng = np.random.default_rng(0)
    sizes = rng.permutation(np.arange(1, 200))[:60]
    with graph_on_gpu():
        x = tf.placeholder(tf.float32, [None, 8])
        loss = tf.reduce_mean(tf.square(tf.layers.dense(x, 8, tf.tanh) - x))
        fetches = loss, tf.train.MomentumOptimizer(0.1, 0.5).minimize(loss)
        with open_gpu() as gpu, open_cpu() as cpu:
            for session in (gpu, cpu):
                session.run(tf.global_variables_initializer())
            for size in sizes:
                feeds = {x: rng.standard_normal((size, 8), np.float32)}
                events.clear()
                (got, _), on_gpu = run_traced(gpu, fetches, feeds)
                counts.append(sum("backend_compile" in name for name in events))
                steps_on_gpu += any(on_gpu.values())
                assert_close(got, cpu.run(fetches, feeds)[0], f"the loss of a batch of {size}")
    assert counts[0] and steps_on_gpu, "XLA did not compile the first step"
    late = np.count_nonzero(counts[-20:])
    assert late <= 2, f"XLA still compiled in {late} of the last 20 steps"
    return f"{len(sizes)} sizes: {sum(counts)} compilations, {steps_on_gpu} steps on the GPU"


CHECKS: dict[str, Check] = {
    f"model/{name}": functools.partial(train_on_both, name) for name in MODELS
}
CHECKS |= {
    "model/checkpoint": checkpoint,
    "model/runs_repeat": runs_repeat,
    "model/changing_shapes": changing_batch_sizes,
}
