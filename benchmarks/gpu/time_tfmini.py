"""The timed models as TensorFlow 1.x programs. The other frameworks start from their weights."""

from collections.abc import Callable

import tfmini as tf
from benchmarks.gpu import timing
from benchmarks.gpu.devices import assert_ran_on_gpu, graph_on_gpu, open_cpu, open_gpu, run_traced
from benchmarks.gpu.report import Figures
from benchmarks.gpu.workers import serve
from benchmarks.speed.models import fixed_shapes, real_size
from benchmarks.speed.models.builder import (
    Fetches,
    Model,
)


def bert_blocks(m: Model, small: bool) -> Fetches:
    return real_size.bert_block(tf, m, *((2, 16) if small else (32, 128)))


def resnet50(m: Model, small: bool) -> Fetches:
    batch, side = (4, 32) if small else (32, 224)
    images = m.floats(batch, side, side, 3)
    logits = real_size.resnet_logits(tf, images, timing.resnet_stages(small), training=True)
    loss = m.classify(logits, batch, 1000)
    with tf.control_dependencies(tf.get_collection(tf.GraphKeys.UPDATE_OPS)):
        return loss, tf.train.MomentumOptimizer(1e-4, 0.9).minimize(loss)


# The quickest to compile come first, in case time runs out.
MODELS: dict[str, Callable[[Model, bool], Fetches]] = {
    "mlp": lambda m, small: fixed_shapes.mlp(tf, m),
    "cnn": lambda m, small: fixed_shapes.cnn(tf, m),
    "lstm": lambda m, small: fixed_shapes.lstm(tf, m),
    "bert_blocks": bert_blocks,
    "resnet50": resnet50,
}


def measure(name: str, small: bool, start_file: str) -> Figures:
    with graph_on_gpu():
        model = Model(tf)
        fetches = MODELS[name](model, small)
        batches = [list(feeds.values()) for feeds in model.feeds]
        with open_cpu() as session:  # so that the others are timed even if our GPU path fails
            session.run(tf.global_variables_initializer(), model.initial_values)
            timing.save_start(start_file, session.run(tf.trainable_variables()), batches)
        with open_gpu() as session:
            model.initialize(session)
            figures = timing.time_steps(
                lambda feeds: float(session.run(fetches, feeds)[0]), model.feeds, small
            )
            assert_ran_on_gpu(run_traced(session, fetches, model.feeds[0])[1])
    return figures | {"batch": len(batches[0][0])}


if __name__ == "__main__":
    serve(measure)
