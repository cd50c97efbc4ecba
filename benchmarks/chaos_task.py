"""One task of the job that `chaos.py` and `recovery.py` attack. They start it; you need not.

It appends what it does to the job's `events` file, and obeys the lines on its standard input:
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

from chaos_models import MODES, Model, build_model

import tfmini as tf

SAVE_STEPS = 10
PAUSE_SECONDS = 0.02  # between steps, so that the tasks that are starting get their share of CPU


class Events:
    def __init__(self, folder: Path, task: str) -> None:
        self._file = os.open(folder / "events", os.O_WRONLY | os.O_APPEND | os.O_CREAT)
        self._task = task

    def add(self, kind: str, **details: Any) -> None:
        event = {"kind": kind, "task": self._task, "time": time.monotonic(), **details}
        os.write(self._file, json.dumps(event).encode() + b"\n")


class ReportingSaver(tf.train.Saver):
    """Stamps each checkpoint with the time, and reports each save and each return to one."""

    def __init__(self, model: Model, events: Events) -> None:
        super().__init__(sharded=True, max_to_keep=10)
        self._model = model
        self._events = events

    def save(self, sess: Any, *args: Any, **kwargs: Any) -> Any:
        stamp = time.monotonic()
        self._model.saved_at.load(stamp, sess)
        self._events.add("saving")
        path = super().save(sess, *args, **kwargs)
        self._events.add("saved", stamp=stamp)
        return path

    def restore(self, sess: Any, save_path: Any) -> None:
        super().restore(sess, save_path)
        self.begin_era(sess)

    def begin_era(self, session: Any) -> None:
        era = time.monotonic()
        for variable in self._model.eras:
            variable.load(era, session)
        self._events.add("rolled_back", stamp=float(session.run(self._model.saved_at)))


class Tickets(tf.train.SessionRunHook):
    """Gives each try at a step a number of its own, and reports those that succeeded."""

    def __init__(self, model: Model, events: Events, first: int) -> None:
        self._model = model
        self._events = events
        self._ticket = first

    def after_create_session(self, session: Any, coord: Any) -> None:
        self._era = session.run(self._model.eras[0])

    def before_run(self, run_context: Any) -> tf.train.SessionRunArgs:
        self._ticket += 1
        self._began = time.monotonic()
        feeds = {self._model.ticket: self._ticket, self._model.era: self._era}
        return tf.train.SessionRunArgs(None, feeds)

    def after_run(self, run_context: Any, run_values: Any) -> None:
        self._events.add("step", ticket=self._ticket, began=self._began)


def drop_connections() -> None:
    """Shuts down every connected socket of this process, under the feet of whatever uses it."""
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


def obey(stop: threading.Event) -> None:
    # Not through sys.stdin, whose lock this thread would hold while the interpreter exits.
    for line in os.fdopen(0, "rb", buffering=0):
        if line == b"drop\n":
            drop_connections()
        else:
            stop.set()
    os._exit(1)


def main(folder: Path, mode: str, job: str, index: int, first_ticket: int) -> None:
    stop = threading.Event()
    threading.Thread(target=obey, args=[stop], daemon=True).start()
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
        scaffold=tf.train.Scaffold(saver=saver, init_fn=lambda _, s: saver.begin_era(s)),
        hooks=[Tickets(model, events, first_ticket), *model.hooks],
        save_checkpoint_steps=SAVE_STEPS,
        save_graph_def=False,
    ) as session:
        while not (stop.wait(PAUSE_SECONDS) or session.should_stop()):
            session.run(model.train)


if __name__ == "__main__":
    main(Path(sys.argv[1]), sys.argv[2], sys.argv[3], int(sys.argv[4]), int(sys.argv[5]))
