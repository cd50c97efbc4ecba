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


class Stint:
    """One session and the threads that use it, from its creation until a fault or the end."""

    def __init__(self, session: Any, pipeline: InputPipeline | None, grace_seconds: float) -> None:
        """Without a `pipeline`, the queue runners are this stint's own."""
        self.session = session
        self.coord = _Coordinator(self._stop_pipeline)
        self._pipeline = pipeline
        self._coords = [self.coord] if pipeline is None else [pipeline.coord, self.coord]
        self._grace_seconds = grace_seconds

    def start_runners(self) -> None:
        if self._pipeline is not None:
            self._pipeline.serve(self)
        for runner in self.session.graph.get_collection(GraphKeys.QUEUE_RUNNERS):
            if self._pipeline is None or isinstance(runner, RoundsRunner):
                runner.create_threads(self.session, self.coord, True, True)
            else:
                self._pipeline.keep_running(runner)

    def do(self, action: Callable[[Stint], T]) -> T:
        try:
            return action(self)
        except Exception as error:
            if not isinstance(error, RECOVERABLE):
                self._raise_thread_error()  # which is the cause, if a thread has closed a queue
            raise

    def should_stop(self) -> bool:
        """Whether a thread has asked to stop. Raises its error, if it had one."""
        stopped = self.coord.should_stop() or self._coords[0].should_stop()
        if stopped:
            self._raise_thread_error()
        return stopped

    def finish(self) -> None:
        """Ends the threads and waits for them, the pipeline's too."""
        try:
            for coord in self._coords:
                coord.request_stop()
            for coord in self._coords:
                with suppress(*RECOVERABLE):  # nothing is left to recover for
                    coord.join(stop_grace_period_secs=self._grace_seconds, ignore_live_threads=True)
        finally:
            self.session.close()

    def cut_off(self) -> None:
        """Closes the session, so that its threads end at once and close no shared queue."""
        pipeline, self._pipeline = self._pipeline, None
        if pipeline is not None:
            pipeline.serve(None)
        self.session.close()

    def abandon(self) -> None:
        self.cut_off()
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
    """For threads whose session has been closed, which is all that they have left to report."""
    with suppress(Exception):
        coord.request_stop()
        coord.join(stop_grace_period_secs=grace_seconds, ignore_live_threads=True)


class _Coordinator(Coordinator):
    """Passes on each stop that no recovery will follow."""

    def __init__(self, on_stop: Callable[[], None]) -> None:
        super().__init__(clean_stop_exception_types=[])
        self._on_stop = on_stop

    def request_stop(self, ex: Any = None) -> None:
        super().request_stop(ex)
        if not isinstance(self._error, RECOVERABLE):
            self._on_stop()


class InputPipeline:
    """Holds a session's iterators, readers, queues and random state from one stint to the next.

    It also stands in for the session of the queue runners. One that was stopped at a fault would
    lose what it has read and is waiting to enqueue, which can be a whole epoch's file names.
    """

    def __init__(self, session: Session) -> None:
        self.session = session._sibling()
        self.coord = Coordinator(clean_stop_exception_types=[])
        self._started: list[object] = []
        self._stint: Stint | None = None
        self._may_run = interruptible.Event()
        self._lock = threading.Lock()

    def __getattr__(self, name: str) -> Any:
        return getattr(self.session, name)

    def serve(self, stint: Stint | None) -> None:
        """Between two stints, the runners start no step."""
        with self._lock:
            self._switch_to(stint)

    def keep_running(self, runner: Any) -> None:
        if runner not in self._started:
            self._started.append(runner)
            runner.create_threads(self, self.coord, True, True)
        elif isinstance(runner, QueueRunner) and not runner._is_running(self):
            self.session.run(runner.close_op)  # a task that has restarted has it open again

    def run(self, *args: Any, **kwargs: Any) -> Any:
        """`Session.run`. At a fault it has the monitored session recover, and then tries again."""
        while True:
            while not (self._may_run.wait(_POLL_SECONDS) or self.coord.should_stop()):
                pass
            stint = self._stint
            try:
                return self.session.run(*args, **kwargs)
            except RECOVERABLE as error:
                if self.coord.should_stop():
                    raise
                self._report(stint, error)

    def close(self, grace_seconds: float) -> None:
        self.session.close()  # first, so that the runners close no shared queue
        _stop_quietly(self.coord, grace_seconds)

    def _report(self, stint: Stint | None, error: OpError) -> None:
        with self._lock:
            if stint is not None and stint is self._stint:
                self._switch_to(None)
                stint.coord.request_stop(error)
                stint.session._abort(error)  # its step may be waiting for this very runner

    def _switch_to(self, stint: Stint | None) -> None:
        self._stint = stint
        if stint is None:
            self._may_run.clear()
        else:
            self._may_run.set()
