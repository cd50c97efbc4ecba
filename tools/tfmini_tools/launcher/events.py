"""What a launcher can learn, and what it can do about it."""

from __future__ import annotations

import enum
import signal
from dataclasses import dataclass
from typing import TypeAlias

from tfmini_core.cluster.lifeline import ServerStatus
from tfmini_tools.launcher.job import TaskId


class State(enum.StrEnum):
    RUNNING = enum.auto()
    STOPPING = enum.auto()  # it has been asked to
    STOPPED = enum.auto()  # or has yet to start
    FINISHED = enum.auto()


@dataclass(frozen=True)
class Ended:
    task: TaskId
    status: int  # negative for a signal


@dataclass(frozen=True)
class Beat:
    """The task's server is up. A heartbeat that says nothing new is left out."""

    task: TaskId
    server_status: ServerStatus


@dataclass(frozen=True)
class Silent:
    """The task's server has been up, has not been stopped, and has sent no heartbeat."""

    task: TaskId
    seconds: float


@dataclass(frozen=True)
class Terminated:
    """The task has been sent SIGTERM, by anyone, and has lived to say so."""

    task: TaskId


@dataclass(frozen=True)
class Progress:
    global_step: int


@dataclass(frozen=True)
class Notice:
    """What a task's launcher tells the other launchers, and any that takes its place."""

    task: TaskId
    state: State
    failure: int = 0  # the status with which this task ends the job, if it does
    restarts: int = 0
    global_step: int = 0  # the highest so far


TaskEvent: TypeAlias = Ended | Beat | Silent | Terminated
Event: TypeAlias = TaskEvent | Progress | Notice | signal.Signals  # the last, to the launcher


@dataclass(frozen=True)
class Start:
    task: TaskId


@dataclass(frozen=True)
class Signal:
    task: TaskId
    number: signal.Signals


@dataclass(frozen=True)
class Say:
    text: str
    level: str = "info"


Action: TypeAlias = Start | Signal | Say
