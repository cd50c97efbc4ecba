"""Queue runners: threads that keep a queue filled."""

from __future__ import annotations

import contextlib
import logging
import threading
import weakref
from collections.abc import Sequence
from typing import Any

from tfmini.framework.collections import GraphKeys, add_to_collection
from tfmini.framework.defaults import get_default_graph
from tfmini.framework.tensor import Operation
from tfmini.library.queues.coordinator import Coordinator
from tfmini.sessions.session import get_default_session
from tfmini.variables.slices import with_scope, without_scope
from tfmini_core.errors import (
    CancelledError,
    OpError,
    OutOfRangeError,
    error_code_from_exception_type,
    exception_type_from_error_code,
)
from tfmini_core.proto.meta_graph_pb2 import QueueRunnerDef

__all__ = ["QueueRunner", "add_queue_runner", "start_queue_runners"]


class QueueRunner:
    """Runs each enqueue op in a thread, and closes the queue when all their input has ended."""

    def __init__(
        self,
        queue: Any = None,
        enqueue_ops: Sequence[Any] | None = None,
        close_op: Operation | None = None,
        cancel_op: Operation | None = None,
        queue_closed_exception_types: Sequence[type[OpError]] | None = None,
        queue_runner_def: QueueRunnerDef | None = None,
        import_scope: str | None = None,
    ) -> None:
        if (saved := queue_runner_def) is not None:
            if queue is not None or enqueue_ops:
                raise ValueError("a QueueRunner takes a queue or a queue_runner_def, not both")
            names = (saved.queue_name, saved.close_op_name, saved.cancel_op_name)
            queue, close_op, cancel_op, *enqueue_ops = (
                get_default_graph().get_operation_by_name(
                    with_scope(name, import_scope).partition(":")[0]
                )
                for name in (*names, *saved.enqueue_op_name)
            )
            codes = saved.queue_closed_exception_types
            queue_closed_exception_types = [exception_type_from_error_code(code) for code in codes]
        if queue is None or not enqueue_ops:
            raise ValueError("a QueueRunner needs a queue, and at least one op that fills it")
        self.queue = queue
        self.name: str = queue.name
        self.enqueue_ops = list(enqueue_ops)
        self.close_op = close_op or queue.close()
        self.cancel_op = cancel_op or queue.close(cancel_pending_enqueues=True)
        self.queue_closed_exception_types = tuple(queue_closed_exception_types or [OutOfRangeError])
        self.exceptions_raised: list[BaseException] = []
        self._lock = threading.Lock()
        self._running: weakref.WeakKeyDictionary[Any, int] = weakref.WeakKeyDictionary()

    def to_proto(self, export_scope: str | None = None) -> QueueRunnerDef | None:
        """The names of the runner's nodes, or None if its queue lies outside `export_scope`."""
        if not self.name.startswith(export_scope or ""):
            return None
        codes: list[Any] = list(
            map(error_code_from_exception_type, self.queue_closed_exception_types)
        )
        return QueueRunnerDef(
            queue_name=without_scope(self.name, export_scope),
            enqueue_op_name=[without_scope(op.name, export_scope) for op in self.enqueue_ops],
            close_op_name=without_scope(self.close_op.name, export_scope),
            cancel_op_name=without_scope(self.cancel_op.name, export_scope),
            queue_closed_exception_types=codes,
        )

    @staticmethod
    def from_proto(
        queue_runner_def: QueueRunnerDef, import_scope: str | None = None
    ) -> QueueRunner:
        """The runner whose nodes the default graph already has."""
        return QueueRunner(queue_runner_def=queue_runner_def, import_scope=import_scope)

    def create_threads(
        self, sess: Any, coord: Coordinator | None = None, daemon: bool = False, start: bool = False
    ) -> list[threading.Thread]:
        """The threads for this session, or none if it has some running already."""
        with self._lock:
            if self._is_running(sess):
                return []
            self._running[sess] = len(self.enqueue_ops)
        jobs: list[tuple[Any, ...]] = [(self._fill, sess, op, coord) for op in self.enqueue_ops]
        if coord is not None:
            jobs.append((self._cancel_on_stop, sess, coord))
        threads = [
            threading.Thread(target=job, args=args, name=f"QueueRunner-{self.name}", daemon=daemon)
            for job, *args in jobs
        ]
        for thread in threads:
            if coord is not None:
                coord.register_thread(thread)
            if start:
                thread.start()
        return threads

    def _is_running(self, sess: Any) -> bool:
        return bool(self._running.get(sess))

    def _fill(self, sess: Any, enqueue: Any, coord: Coordinator | None) -> None:
        try:
            while not (coord and coord.should_stop()):
                sess.run(enqueue)
        except self.queue_closed_exception_types:
            pass
        except Exception as error:
            self._report(error, coord)
        with self._lock:
            self._running[sess] -= 1
            is_last = not self._running[sess]
        if is_last:  # after a failure too, or the consumer would wait for ever
            with contextlib.suppress(OpError, RuntimeError):
                sess.run(self.close_op)

    def _report(self, error: Exception, coord: Coordinator | None) -> None:
        if coord is not None:
            if not coord.should_stop():
                coord.request_stop(error)
        elif not isinstance(error, CancelledError | RuntimeError):  # these mean the session closed
            self.exceptions_raised.append(error)
            logging.getLogger("tfmini").error(
                "The thread that fills '%s' failed: %s", self.name, error
            )

    def _cancel_on_stop(self, sess: Any, coord: Coordinator) -> None:
        coord.wait_for_stop()
        with contextlib.suppress(OpError, RuntimeError):  # the session may be closed by now
            sess.run(self.cancel_op)


def add_queue_runner(qr: QueueRunner, collection: str = GraphKeys.QUEUE_RUNNERS) -> None:
    """Lets `start_queue_runners` find it."""
    add_to_collection(collection, qr)


def start_queue_runners(
    sess: Any = None,
    coord: Coordinator | None = None,
    daemon: bool = True,
    start: bool = True,
    collection: str = GraphKeys.QUEUE_RUNNERS,
) -> list[threading.Thread]:
    """The threads of all the graph's queue runners."""
    sess = sess or get_default_session()
    if sess is None:
        raise ValueError("there is no default session to fill the queues in; pass sess=")
    runners = sess.graph.get_collection(collection)
    return [
        thread for runner in runners for thread in runner.create_threads(sess, coord, daemon, start)
    ]
