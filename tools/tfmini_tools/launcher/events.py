"""The inputs and outputs of the launcher's state machine, `policy.Policy`."""

from __future__ import annotations

import enum
import signal
from dataclasses import dataclass
from typing import TypeAlias

from tfmini_core.cluster.lifeline import ServerStatus
from tfmini_tools.launcher.job import TaskId


class State(enum.StrEnum):
    RUNNING = enum.auto()
    STOPPING = enum.auto()  # it has been asked to stop, and is still running
    STOPPED = enum.auto()  # not running: it has crashed, was stopped, or is yet to start
    FINISHED = enum.auto()


@dataclass(frozen=True)
class Exited:
    task: TaskId
    status: int  # negative for a signal


@dataclass(frozen=True)
class Heartbeat:
    """The task's server is up. A heartbeat that says nothing new is left out."""

    task: TaskId
    server: ServerStatus


@dataclass(frozen=True)
class HeartbeatMissed:
    """The task's server has been up, has not been stopped, and has sent no heartbeat."""

    task: TaskId
    seconds: float


@dataclass(frozen=True)
class GotSigterm:
    """The task's handler has caught a SIGTERM, from the launcher or from anyone else."""

    task: TaskId


@dataclass(frozen=True)
class Progress:
    global_step: int


@dataclass(frozen=True)
class TaskReport:
    """A task's state, as its launcher posts it for the other launchers and its own successor."""

    task: TaskId
    state: State
    failure: int = 0  # the status with which this task ends the job, if it does
    restarts: int = 0
    global_step: int = 0  # the highest so far


TaskEvent: TypeAlias = Exited | Heartbeat | HeartbeatMissed | GotSigterm
Event: TypeAlias = TaskEvent | Progress | TaskReport | signal.Signals  # signals to the launcher


@dataclass(frozen=True)
class Start:
    task: TaskId


@dataclass(frozen=True)
class SendSignal:
    task: TaskId
    number: signal.Signals


@dataclass(frozen=True)
class Log:
    text: str
    level: str = "info"


Action: TypeAlias = Start | SendSignal | Log
