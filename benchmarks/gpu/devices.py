"""Runs one graph on the GPU and on the CPU, and tells from a trace where its nodes really ran."""

import contextlib

import numpy as np

import tfmini as tf
from tfmini_core.graph.devices import is_gpu

# By the bytes in a float. TF32 would miss float32's by a factor of ten.
TOLERANCES = {2: 1e-2, 4: 3e-5, 8: 1e-9}
# These only name or route a value, wherever it is.
_NO_WORK = {"Const", "Placeholder", "VariableV2", "Identity", "Enter", "Exit", "Switch", "Merge"}


@contextlib.contextmanager
def graph_on_gpu():
    with tf.Graph().as_default(), tf.device("/gpu:0"):
        tf.set_random_seed(7)
        yield


def open_gpu():
    config = tf.ConfigProto(allow_soft_placement=True)
    config.gpu_options.allow_growth = True  # other processes share the card
    return tf.Session(config=config)


def open_cpu():
    return tf.Session(config=tf.ConfigProto(allow_soft_placement=True, device_count={"GPU": 0}))


def run_traced(session, fetches, feeds):
    """The values, and the ops that ran, each with whether it ran as compiled code on a GPU."""
    metadata, options = tf.RunMetadata(), tf.RunOptions(trace_level=tf.RunOptions.FULL_TRACE)
    values = session.run(fetches, feeds, options, metadata)
    ops = {op.name: op for op in session.graph.get_operations() if op.type not in _NO_WORK}
    compiled, on_gpu = set(metadata.compiled_nodes), {}
    for device in metadata.step_stats.dev_stats:
        for span in device.node_stats:
            if op := ops.get(span.node_name):
                was_on_gpu = is_gpu(device.device) and op.name in compiled
                on_gpu[op] = on_gpu.get(op, True) and was_on_gpu
    return values, on_gpu


def assert_ran_on_gpu(on_gpu, results=(), but=()):
    """Every op that gives floats or one of the `results` did, but for these types.

    Arithmetic on shapes may stay on the host. Returns a note of the exceptions that were used.
    """
    assert any(on_gpu.values()), "nothing ran on the GPU"
    on_cpu = {
        op.type
        for op, was_on_gpu in on_gpu.items()
        if not was_on_gpu and any(x.dtype.is_floating or x in results for x in op.outputs)
    }
    assert on_cpu <= set(but), f"these ran on the CPU: {', '.join(sorted(on_cpu - set(but)))}"
    return f"on the CPU: {', '.join(sorted(on_cpu))}" if on_cpu else ""


def assert_close(got, want, label, tolerance=None):
    got, want = np.asarray(got), np.asarray(want)
    kinds = [f"{x.dtype}{list(x.shape)}" for x in (got, want)]
    assert kinds[0] == kinds[1], f"{label} is {kinds[0]} on the GPU, and {kinds[1]} on the CPU"
    if want.dtype.kind != "f":
        np.testing.assert_array_equal(got, want, label)
        return
    tolerance = tolerance or TOLERANCES[want.dtype.itemsize]
    scale = float(np.abs(want[np.isfinite(want)]).max(initial=1))
    np.testing.assert_allclose(got, want, tolerance, tolerance * scale, err_msg=label)


def read_variables(session):
    return session.run({variable.name: variable for variable in tf.global_variables()})


def assert_same_bits(got, want, what):
    """Of two results of `read_variables`."""
    changed = [name for name in want if got[name].tobytes() != want[name].tobytes()]
    assert not changed, f"{what}: {', '.join(changed)}"
