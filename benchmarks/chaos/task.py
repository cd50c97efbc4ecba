"""One task of a `Job`, which starts it.

It appends what it does to the job's `events` file, and reads commands from its standard input:
"drop" breaks its connections, "stop" ends its training loop, and the end of input ends the process.
"""

from __future__ import annotations

import contextlib
import json
import os
import socket
import sys
import threading
import time
from pathlib import Path
from typing import Any

import tfmini as tf
from benchmarks.chaos.invariants import MODES, Model, build_model

SAVE_STEPS = 10
PAUSE_SECONDS = 0.02  # between steps, so that the tasks that are starting get their share of CPU


class Events:
    def __init__(self, folder: Path, task: str) -> None:
        self._file = os.open(folder / "events", os.O_WRONLY | os.O_APPEND | os.O_CREAT)
        self._task = task

    def add(self, kind: str, **details: float) -> None:
        event = {"kind": kind, "task": self._task, "time": time.monotonic(), **details}
        os.write(self._file, json.dumps(event).encode() + b"\n")


class ReportingSaver(tf.train.Saver):
    """Stamps each checkpoint with the time, and reports each save and each restore."""

    def __init__(self, model: Model, events: Events) -> None:
        super().__init__(sharded=True, max_to_keep=10)
        self._model = model
        self._events = events

    def save(self, sess: tf.Session, *args: Any, **kwargs: Any) -> str | None:
        stamp = time.monotonic()
        self._model.saved_at.load(stamp, sess)
        self._events.add("saving")
        path = super().save(sess, *args, **kwargs)
        self._events.add("saved", stamp=stamp)
        return path

    def restore(self, sess: tf.Session, save_path: str | os.PathLike[str] | None) -> None:
        super().restore(sess, save_path)
        self.begin_generation(sess)

    def begin_generation(self, session: tf.Session) -> None:
        generation = time.monotonic()
        for variable in self._model.generations:
            variable.load(generation, session)
        self._events.add("restored", stamp=float(session.run(self._model.saved_at)))


class AttemptCounter(tf.train.SessionRunHook):
    """Numbers each attempt at a step, and reports those that succeeded."""

    def __init__(self, model: Model, events: Events, first: int) -> None:
        self._model = model
        self._events = events
        self._attempt = first

    def after_create_session(self, session: tf.Session, coord: tf.train.Coordinator) -> None:
        self._generation = session.run(self._model.generations[0])

    def before_run(self, run_context: tf.train.SessionRunContext) -> tf.train.SessionRunArgs:
        self._attempt += 1
        self._began = time.monotonic()
        feeds = {self._model.attempt: self._attempt, self._model.generation: self._generation}
        return tf.train.SessionRunArgs(None, feeds)

    def after_run(
        self, run_context: tf.train.SessionRunContext, run_values: tf.train.SessionRunValues
    ) -> None:
        self._events.add("step", attempt=self._attempt, began=self._began)


def drop_connections() -> None:
    """Shuts down every connected socket of this process, even one that is in use."""
    for name in os.listdir("/dev/fd"):
        with contextlib.suppress(OSError):
            descriptor = os.dup(int(name))
            try:
                connection = socket.socket(fileno=descriptor)
            except OSError:
                os.close(descriptor)
                continue
            with connection:
                connection.getpeername()
                connection.shutdown(socket.SHUT_RDWR)


def read_commands(stop: threading.Event) -> None:
    # Not through sys.stdin, whose lock this thread would hold while the interpreter exits.
    for line in os.fdopen(0, "rb", buffering=0):
        if line == b"drop\n":
            drop_connections()
        else:
            stop.set()
    os._exit(1)


def main(folder: Path, mode: str, job: str, index: int, first_attempt: int) -> None:
    stop = threading.Event()
    threading.Thread(target=read_commands, args=[stop], daemon=True).start()
    events = Events(folder, f"{job}{index}")
    server = tf.train.Server(json.loads((folder / "cluster.json").read_text()), job, index)
    events.add("listening")
    if job == "ps":
        stop.wait()
        return
    model = build_model(MODES[mode], index)
    saver = ReportingSaver(model, events)
    with tf.train.MonitoredTrainingSession(
        server.target,
        is_chief=index == 0,
        checkpoint_dir=folder / "checkpoints",
        scaffold=tf.train.Scaffold(saver=saver, init_fn=lambda _, s: saver.begin_generation(s)),
        hooks=[AttemptCounter(model, events, first_attempt), *model.hooks],
        save_checkpoint_steps=SAVE_STEPS,
        save_graph_def=False,
    ) as session:
        while not (stop.wait(PAUSE_SECONDS) or session.should_stop()):
            session.run(model.train)


if __name__ == "__main__":
    main(Path(sys.argv[1]), sys.argv[2], sys.argv[3], int(sys.argv[4]), int(sys.argv[5]))
