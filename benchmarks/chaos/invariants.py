"""The models of the chaos run, and what must be true of each of their checkpoints.

Both are spread over two ps tasks. Their arithmetic is exact, so one wrong update shows in every
later checkpoint.

Asynchronous: each attempt at a step has a number, and adds 1 to that cell of a tally on each ps. No
cell may exceed 1, a step that succeeded must be in both unless a restore undid it, and no step may
write to variables that were restored after its session began.

Synchronous: each variable's gradient depends on the other ps and on the replica. The weights must
be, bit for bit, what NumPy gets in that many rounds.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

import tfmini as tf
from tfmini_core.dtypes import Array

PS_TASKS = 2
ATTEMPTS_PER_WORKER = 1 << 18
Event = dict[str, Any]  # a line of JSON
Read = Callable[[str], Array]


class Mode(NamedTuple):
    workers: int
    aggregate: int  # 0 for asynchronous training


MODES = {"async": Mode(2, 0), "sync": Mode(2, 2), "sync-backup": Mode(3, 2)}


class Model(NamedTuple):
    train: tf.Tensor | tf.Operation
    hooks: list[tf.train.SessionRunHook]
    attempt: tf.Tensor
    generation: tf.Tensor
    generations: list[tf.Variable]  # on each ps, the time of the last restore
    saved_at: tf.Variable


def _on_each_ps(name: str, shape: Sequence[int], dtype: tf.DType) -> list[tf.Variable]:
    variables = []
    for task in range(PS_TASKS):
        with tf.device(f"/job:ps/task:{task}"):
            variables.append(tf.get_variable(f"{name}{task}", shape, dtype, tf.zeros_initializer()))
    return variables


def build_model(mode: Mode, index: int) -> Model:
    with tf.device("/job:ps/task:0"):
        global_step = tf.train.get_or_create_global_step()
        saved_at = tf.Variable(0, dtype=tf.float64, name="saved_at")
    generations = _on_each_ps("generation", [], tf.float64)
    # In synchronous jobs the tallies only make a save long enough to be killed in.
    tallies = _on_each_ps("tally", [mode.workers * ATTEMPTS_PER_WORKER], tf.int32)
    with tf.device(f"/job:worker/task:{index}"):
        attempt, generation = tf.placeholder(tf.int64, []), tf.placeholder(tf.float64, [])
        if mode.aggregate:
            descent = tf.train.GradientDescentOptimizer(1.0)
            optimizer = tf.train.SyncReplicasOptimizer(descent, mode.aggregate, mode.workers)
            train = optimizer.apply_gradients(_gradients(_offset(mode, index)), global_step)
            hooks = [optimizer.make_session_run_hook(index == 0)]
            return Model(train, hooks, attempt, generation, generations, saved_at)
        writes = [tf.scatter_add(tally, attempt, 1).op for tally in tallies]
        for count, current in zip(_on_each_ps("stale_writes", [], tf.int32), generations):
            with tf.colocate_with(count):
                is_stale = tf.not_equal(generation, current)
                writes.append(count.assign_add(tf.cast(is_stale, tf.int32)).op)
        with tf.control_dependencies(writes):
            return Model(global_step.assign_add(1), [], attempt, generation, generations, saved_at)


def _offset(mode: Mode, index: int) -> int:
    """Makes each replica's gradient differ. With backups any may be dropped, so all are equal."""
    return index if mode.aggregate == mode.workers else 0


def _gradients(offset: int) -> list[tuple[tf.Tensor | tf.IndexedSlices, tf.Variable]]:
    first, second = _on_each_ps("weights", [4], tf.float64)
    with tf.device("/job:ps/task:1"):
        table = tf.get_variable("table", [3, 4], tf.float64, tf.zeros_initializer())
    rows = tf.IndexedSlices(tf.stack([first % 3 + 1, second % 3 + 1]) * 2, tf.constant([offset, 2]))
    return [
        ((second % 7 + 1 + offset) * 2, first),
        ((first % 5 + 3 + offset) * 2, second),
        (rows, table),
    ]


def _expected(mode: Mode, steps: int) -> dict[str, Array]:
    first, second, table = np.zeros(4), np.zeros(4), np.zeros((3, 4))
    offsets = [_offset(mode, index) for index in range(mode.aggregate)]
    weight, mean_offset = 2 / len(offsets), np.mean(offsets)
    for _ in range(steps):
        for offset in offsets:
            table[[offset, 2]] -= np.stack([first % 3 + 1, second % 3 + 1]) * weight
        first, second = (
            first - (second % 7 + 1 + mean_offset) * 2,
            second - (first % 5 + 3 + mean_offset) * 2,
        )
    return {"weights0": first, "weights1": second, "table": table}


def find_violation(mode: Mode, read: Read, events: Sequence[Event]) -> str | None:
    """What is wrong with the checkpoint whose tensors `read` gives, or with the history."""
    newest_save = 0.0
    for event in events:
        if event["kind"] == "saved":
            newest_save = event["stamp"]
        elif event["kind"] == "restored" and event["stamp"] < newest_save:
            return "a restore went back past the newest checkpoint"
    if not mode.aggregate:
        return _find_async_violation(read, events)
    step = int(read("global_step"))
    for name, expected in _expected(mode, step).items():
        if not np.array_equal(read(name), expected):
            return f"after {step} rounds {name} is {read(name)}, and should be {expected}"
    return None


def _find_async_violation(read: Read, events: Sequence[Event]) -> str | None:
    saved_at = float(read("saved_at"))
    steps = [each for each in events if each["kind"] == "step"]
    attempts, began, ended = (
        np.array([s[key] for s in steps]) for key in ("attempt", "began", "time")
    )
    # A step must be in the checkpoint if it ended before the save, and no restore undid it.
    durable = ended < saved_at
    for event in events:
        if event["kind"] == "restored" and event["time"] < saved_at:
            durable &= (ended < event["stamp"]) | (began > event["time"])
    durable_attempts = attempts[durable].astype(np.int64)
    for task in range(PS_TASKS):
        tally = read(f"tally{task}")
        if tally.max() > 1:
            return f"ps {task} applied the update of attempt {tally.argmax()} twice"
        if (lost := durable_attempts[tally[durable_attempts] == 0]).size:
            return f"ps {task} lost the updates of attempts {lost}"
        if read(f"stale_writes{task}"):
            return f"on ps {task}, a step from before a restore wrote after it"
    return None
