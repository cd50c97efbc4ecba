"""A monitored session's threads: those that a fault ends, and the queue runners that outlast it."""

from __future__ import annotations

import threading
from collections.abc import Callable
from contextlib import suppress
from typing import Any, TypeVar

from tfmini.framework.collections import GraphKeys
from tfmini.library.queues.coordinator import Coordinator
from tfmini.library.queues.runners import QueueRunner
from tfmini.sessions.session import Session
from tfmini.training.monitored.manager import RECOVERABLE
from tfmini.training.sync.runners import RoundsRunner
from tfmini_core.errors import OpError
from tfmini_core.system import interruptible

T = TypeVar("T")

_POLL_SECONDS = 0.1


class CoordinatedSession:
    """One session and the threads that use it. A monitored session replaces it at each fault."""

    def __init__(self, session: Any, pipeline: InputPipeline | None, grace_seconds: float) -> None:
        """Without a `pipeline`, the queue runners use this session and end with it."""
        self.session = session
        self.coord = _ForwardingCoordinator(self._stop_pipeline)
        self._pipeline = pipeline
        self._coords = [self.coord] if pipeline is None else [pipeline.coord, self.coord]
        self._grace_seconds = grace_seconds

    def start_runners(self) -> None:
        if self._pipeline is not None:
            self._pipeline.attach(self)
        for runner in self.session.graph.get_collection(GraphKeys.QUEUE_RUNNERS):
            if self._pipeline is None or isinstance(runner, RoundsRunner):
                runner.create_threads(self.session, self.coord, True, True)
            else:
                self._pipeline.keep_running(runner)

    def call(self, action: Callable[[CoordinatedSession], T]) -> T:
        try:
            return action(self)
        except Exception as error:
            if not isinstance(error, RECOVERABLE):
                # If a thread failed and closed a queue, its error is the real cause of this one.
                self._raise_thread_error()
            raise

    def should_stop(self) -> bool:
        """Whether a thread has asked to stop. Raises its error, if it had one."""
        stopped = self.coord.should_stop() or self._coords[0].should_stop()
        if stopped:
            self._raise_thread_error()
        return stopped

    def finish(self) -> None:
        """Stops and joins all threads, the pipeline's too, and raises any error of theirs."""
        try:
            for coord in self._coords:
                coord.request_stop()
            for coord in self._coords:
                with suppress(*RECOVERABLE):  # training is over, so a lost task no longer matters
                    coord.join(stop_grace_period_secs=self._grace_seconds, ignore_live_threads=True)
        finally:
            self.session.close()

    def disconnect(self) -> None:
        """Closes the session before its threads stop, so that they cannot close a shared queue."""
        pipeline, self._pipeline = self._pipeline, None
        if pipeline is not None:
            pipeline.attach(None)
        self.session.close()

    def abandon(self) -> None:
        self.disconnect()
        _stop_quietly(self.coord, self._grace_seconds)

    def _raise_thread_error(self) -> None:
        try:
            for coord in self._coords:
                coord.raise_requested_exception()
        except Exception as error:
            raise error from None

    def _stop_pipeline(self) -> None:
        if self._pipeline is not None:
            self._pipeline.coord.request_stop()


def _stop_quietly(coord: Coordinator, grace_seconds: float) -> None:
    """Stops threads whose session is closed. Their errors only say that, and so are dropped."""
    with suppress(Exception):
        coord.request_stop()
        coord.join(stop_grace_period_secs=grace_seconds, ignore_live_threads=True)


class _ForwardingCoordinator(Coordinator):
    """Calls `on_stop` when a stop is final, but not for an error that recovery will handle."""

    def __init__(self, on_stop: Callable[[], None]) -> None:
        super().__init__(clean_stop_exception_types=[])
        self._on_stop = on_stop

    def request_stop(self, ex: Any = None) -> None:
        super().request_stop(ex)
        if not isinstance(self._error, RECOVERABLE):
            self._on_stop()


class InputPipeline:
    """Keeps a session's iterators, readers, queues and random state alive across recoveries.

    The queue runners use it as their session, and so pause at a fault. If they were stopped, they
    would lose what they have read and not yet enqueued, which can be a whole epoch's file names.
    """

    def __init__(self, session: Session) -> None:
        self.session = session._clone()
        self.coord = Coordinator(clean_stop_exception_types=[])
        self._started: list[object] = []
        self._coordinated: CoordinatedSession | None = None
        self._may_run = interruptible.Event()
        self._lock = threading.Lock()

    def __getattr__(self, name: str) -> Any:
        return getattr(self.session, name)

    def attach(self, coordinated: CoordinatedSession | None) -> None:
        """Sets the session that faults are reported to. With None, the runners pause."""
        with self._lock:
            self._set_current(coordinated)

    def keep_running(self, runner: Any) -> None:
        if runner not in self._started:
            self._started.append(runner)
            runner.create_threads(self, self.coord, True, True)
        elif isinstance(runner, QueueRunner) and not runner._is_running(self):
            # The runner has finished, but a task that restarted has its queue open again.
            self.session.run(runner.close_op)

    def run(self, *args: Any, **kwargs: Any) -> Any:
        """`Session.run` for the runners. At a fault it triggers a recovery, and tries again."""
        while True:
            while not (self._may_run.wait(_POLL_SECONDS) or self.coord.should_stop()):
                pass
            coordinated = self._coordinated
            try:
                return self.session.run(*args, **kwargs)
            except RECOVERABLE as error:
                if self.coord.should_stop():
                    raise
                self._report(coordinated, error)

    def close(self, grace_seconds: float) -> None:
        self.session.close()  # first, so that the runners close no shared queue
        _stop_quietly(self.coord, grace_seconds)

    def _report(self, coordinated: CoordinatedSession | None, error: OpError) -> None:
        with self._lock:
            if coordinated is not None and coordinated is self._coordinated:
                self._set_current(None)
                coordinated.coord.request_stop(error)
                coordinated.session._abort(error)  # its step may be waiting for this very runner

    def _set_current(self, coordinated: CoordinatedSession | None) -> None:
        self._coordinated = coordinated
        if coordinated is None:
            self._may_run.clear()
        else:
            self._may_run.set()
