"""Runs one graph on the GPU and on the CPU, and tells from a trace where its nodes really ran."""

import contextlib
from collections.abc import Callable, Collection, Iterator, Mapping
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

import tfmini as tf
from tfmini_core.dtypes import Array
from tfmini_core.graph.devices import is_gpu

Check = Callable[[], str | None]  # it raises, or returns a note to print
Placement = dict[tf.Operation, bool]  # whether each op that ran did so as compiled code on a GPU

# By the size of a float in bytes. TF32's errors are ten times what float32 is allowed here.
TOLERANCES = {2: 1e-2, 4: 3e-5, 8: 1e-9}
# These only name or route a value, wherever it is.
_NO_WORK = {"Const", "Placeholder", "VariableV2", "Identity", "Enter", "Exit", "Switch", "Merge"}


@contextlib.contextmanager
def graph_on_gpu() -> Iterator[None]:
    with tf.Graph().as_default(), tf.device("/gpu:0"):
        tf.set_random_seed(7)
        yield


def open_gpu() -> tf.Session:
    config = tf.ConfigProto(allow_soft_placement=True)
    config.gpu_options.allow_growth = True  # other processes share the card
    return tf.Session(config=config)


def open_cpu() -> tf.Session:
    return tf.Session(config=tf.ConfigProto(allow_soft_placement=True, device_count={"GPU": 0}))


def run_traced(
    session: tf.Session, fetches: object, feeds: Mapping[tf.Tensor, object]
) -> tuple[Any, Placement]:
    """The fetched values, and where the ops ran."""
    metadata, options = tf.RunMetadata(), tf.RunOptions(trace_level=tf.RunOptions.FULL_TRACE)
    values = session.run(fetches, feeds, options, metadata)
    ops = {op.name: op for op in session.graph.get_operations() if op.type not in _NO_WORK}
    compiled = set(metadata.compiled_nodes)
    on_gpu: Placement = {}
    for device in metadata.step_stats.dev_stats:
        for span in device.node_stats:
            if op := ops.get(span.node_name):
                was_on_gpu = is_gpu(device.device) and op.name in compiled
                on_gpu[op] = on_gpu.get(op, True) and was_on_gpu
    return values, on_gpu


def assert_ran_on_gpu(
    on_gpu: Placement, results: Collection[tf.Tensor] = (), but: Collection[str] = ()
) -> str:
    """Of every op that gives floats or one of the `results`, unless its type is in `but`.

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


def assert_close(
    got: ArrayLike, want: ArrayLike, label: str, tolerance: float | None = None
) -> None:
    got, want = np.asarray(got), np.asarray(want)
    kinds = [f"{x.dtype}{list(x.shape)}" for x in (got, want)]
    assert kinds[0] == kinds[1], f"{label} is {kinds[0]} on the GPU, and {kinds[1]} on the CPU"
    if want.dtype.kind != "f":
        np.testing.assert_array_equal(got, want, label)
        return
    tolerance = tolerance or TOLERANCES[want.dtype.itemsize]
    scale = float(np.abs(want[np.isfinite(want)]).max(initial=1))
    np.testing.assert_allclose(got, want, tolerance, tolerance * scale, err_msg=label)


def read_variables(session: tf.Session) -> dict[str, Array]:
    return dict(session.run({variable.name: variable for variable in tf.global_variables()}))


def assert_same_bits(got: dict[str, Array], want: dict[str, Array], what: str) -> None:
    """Of two results of `read_variables`."""
    changed = [name for name in want if got[name].tobytes() != want[name].tobytes()]
    assert not changed, f"{what}: {', '.join(changed)}"
