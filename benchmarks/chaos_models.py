"""The models of the chaos run, and what must be true of each of their checkpoints.

Both are spread over two ps tasks, and use exact arithmetic in which no mistake ever fades.

Asynchronous: each try at a step has a ticket, and adds 1 to that ticket's cell on each ps. No cell
may exceed 1, a step that succeeded must be in both unless a restore undid it, and no step may
write to variables that were restored after its session began.

Synchronous: each variable's gradient depends on the other ps and on the replica. The weights must
be, bit for bit, what NumPy gets in that many rounds.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

import tfmini as tf

PS_TASKS = 2
TICKETS_EACH = 1 << 18
Event = dict[str, Any]
Read = Callable[[str], Any]


class Mode(NamedTuple):
    workers: int
    aggregate: int  # 0 for asynchronous training


MODES = {"async": Mode(2, 0), "sync": Mode(2, 2), "sync-backup": Mode(3, 2)}


class Model(NamedTuple):
    train: Any
    hooks: list[tf.train.SessionRunHook]
    ticket: tf.Tensor
    era: tf.Tensor
    eras: list[tf.Variable]  # on each ps, the time of the last restore
    saved_at: tf.Variable


def _on_each_ps(name: str, shape: Sequence[int], dtype: Any) -> list[tf.Variable]:
    variables = []
    for task in range(PS_TASKS):
        with tf.device(f"/job:ps/task:{task}"):
            variables.append(tf.get_variable(f"{name}{task}", shape, dtype, tf.zeros_initializer()))
    return variables


def build_model(mode: Mode, index: int) -> Model:
    with tf.device("/job:ps/task:0"):
        global_step = tf.train.get_or_create_global_step()
        saved_at = tf.Variable(0, dtype=tf.float64, name="saved_at")
    eras = _on_each_ps("era", [], tf.float64)
    # In synchronous jobs the ledgers only make a save long enough to be killed in.
    ledgers = _on_each_ps("ledger", [mode.workers * TICKETS_EACH], tf.int32)
    with tf.device(f"/job:worker/task:{index}"):
        ticket, era = tf.placeholder(tf.int64, []), tf.placeholder(tf.float64, [])
        if mode.aggregate:
            descent = tf.train.GradientDescentOptimizer(1.0)
            optimizer = tf.train.SyncReplicasOptimizer(descent, mode.aggregate, mode.workers)
            train = optimizer.apply_gradients(_gradients(_flavour(mode, index)), global_step)
            hooks = [optimizer.make_session_run_hook(index == 0)]
            return Model(train, hooks, ticket, era, eras, saved_at)
        writes = [tf.scatter_add(ledger, ticket, 1).op for ledger in ledgers]
        for stray, its_era in zip(_on_each_ps("strays", [], tf.int32), eras):
            with tf.colocate_with(stray):
                writes.append(stray.assign_add(tf.cast(tf.not_equal(era, its_era), tf.int32)).op)
        with tf.control_dependencies(writes):
            return Model(global_step.assign_add(1), [], ticket, era, eras, saved_at)


def _flavour(mode: Mode, index: int) -> int:
    """With backups, nobody knows whose gradients a round will take, so all give the same."""
    return index if mode.aggregate == mode.workers else 0


def _gradients(flavour: int) -> list[tuple[Any, tf.Variable]]:
    first, second = _on_each_ps("weights", [4], tf.float64)
    with tf.device("/job:ps/task:1"):
        table = tf.get_variable("table", [3, 4], tf.float64, tf.zeros_initializer())
    rows = tf.IndexedSlices(
        tf.stack([first % 3 + 1, second % 3 + 1]) * 2, tf.constant([flavour, 2])
    )
    return [
        ((second % 7 + 1 + flavour) * 2, first),
        ((first % 5 + 3 + flavour) * 2, second),
        (rows, table),
    ]


def _expected(mode: Mode, steps: int) -> dict[str, Any]:
    first, second, table = np.zeros(4), np.zeros(4), np.zeros((3, 4))
    flavours = [_flavour(mode, index) for index in range(mode.aggregate)]
    weight, mean_flavour = 2 / len(flavours), np.mean(flavours)
    for _ in range(steps):
        for flavour in flavours:
            table[[flavour, 2]] -= np.stack([first % 3 + 1, second % 3 + 1]) * weight
        first, second = (
            first - (second % 7 + 1 + mean_flavour) * 2,
            second - (first % 5 + 3 + mean_flavour) * 2,
        )
    return {"weights0": first, "weights1": second, "table": table}


def find_fault(mode: Mode, read: Read, events: Sequence[Event]) -> str | None:
    """What is wrong with the checkpoint whose tensors `read` gives, or with the history."""
    newest_save = 0.0
    for event in events:
        if event["kind"] == "saved":
            newest_save = event["stamp"]
        elif event["kind"] == "rolled_back" and event["stamp"] < newest_save:
            return "a restore went back past the newest checkpoint"
    if not mode.aggregate:
        return _find_ledger_fault(read, events)
    step = int(read("global_step"))
    for name, expected in _expected(mode, step).items():
        if not np.array_equal(read(name), expected):
            return f"after {step} rounds {name} is {read(name)}, and should be {expected}"
    return None


def _find_ledger_fault(read: Read, events: Sequence[Event]) -> str | None:
    saved_at = float(read("saved_at"))
    steps = [each for each in events if each["kind"] == "step"]
    tickets, began, ended = (
        np.array([s[key] for s in steps]) for key in ("ticket", "began", "time")
    )
    owed = ended < saved_at
    for event in events:
        if event["kind"] == "rolled_back" and event["time"] < saved_at:
            owed &= (ended < event["stamp"]) | (began > event["time"])
    owed_tickets = tickets[owed].astype(np.int64)
    for task in range(PS_TASKS):
        ledger = read(f"ledger{task}")
        if ledger.max() > 1:
            return f"ps {task} applied the update of ticket {ledger.argmax()} twice"
        if (lost := owed_tickets[ledger[owed_tickets] == 0]).size:
            return f"ps {task} lost the updates of the tickets {lost}"
        if read(f"strays{task}"):
            return f"on ps {task}, a step from before a restore wrote after it"
    return None
