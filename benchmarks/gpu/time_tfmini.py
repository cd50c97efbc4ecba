"""The timed models as TensorFlow 1.x programs. The other frameworks start from their weights."""

import real_size
import timing
import workloads
from devices import assert_ran_on_gpu, graph_on_gpu, open_cpu, open_gpu, run_traced
from workers import serve

import tfmini as tf


def bert_blocks(m, small):
    return real_size.bert_block(tf, m, *((2, 16) if small else (32, 128)))


def resnet50(m, small):
    batch, side = (4, 32) if small else (32, 224)
    images = m.floats(batch, side, side, 3)
    logits = real_size._resnet(tf, images, timing.resnet_stages(small), training=True)
    loss = m.classify(logits, batch, 1000)
    with tf.control_dependencies(tf.get_collection(tf.GraphKeys.UPDATE_OPS)):
        return loss, tf.train.MomentumOptimizer(1e-4, 0.9).minimize(loss)


MODELS = {  # the quickest to compile first, in case time runs out
    "mlp": lambda m, small: workloads.mlp(tf, m),
    "cnn": lambda m, small: workloads.cnn(tf, m),
    "lstm": lambda m, small: workloads.lstm(tf, m),
    "bert_blocks": bert_blocks,
    "resnet50": resnet50,
}


def measure(name, small, start_file):
    with graph_on_gpu():
        model = workloads.Model(tf)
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
