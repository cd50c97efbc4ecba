"""Monitored sessions: a session with hooks, threads, and a way back from the loss of a task."""

from __future__ import annotations

import inspect
import logging
import os
import threading
from collections.abc import Callable, Iterable, Mapping
from contextlib import ExitStack
from functools import partial
from types import TracebackType
from typing import Any, NoReturn, Self, TypeVar

from tfmini.framework.defaults import get_default_graph
from tfmini.framework.graph import Graph
from tfmini.sessions.session import Session
from tfmini.training.hook import SessionRunArgs, SessionRunContext, SessionRunHook, run_among_hooks
from tfmini.training.monitored import preemption
from tfmini.training.monitored.creators import (
    ChiefSessionCreator,
    SessionCreator,
    WorkerSessionCreator,
    replace_session,
    run_of,
)
from tfmini.training.monitored.manager import RECOVERABLE
from tfmini.training.monitored.patience import Patience
from tfmini.training.monitored.saving_hooks import CheckpointSaverHook
from tfmini.training.monitored.scaffold import Scaffold
from tfmini.training.monitored.stint import InputPipeline, Stint
from tfmini.training.sync.rounds import rounds_of
from tfmini.training.sync.runners import missing_hooks
from tfmini_core.errors import OutOfRangeError
from tfmini_core.proto.config_pb2 import ConfigProto, RunMetadata, RunOptions

__all__ = ["MonitoredSession", "SingularMonitoredSession"]

T = TypeVar("T")

_ROUND_SECONDS = 1.0  # for a round that is being applied, and for a cancelled step to end

_log = logging.getLogger("tfmini")


class _MonitoredSession:
    _recovers_from: tuple[type[Exception], ...] = ()

    class StepContext:
        """What `run_step_fn` gives its function. `session` runs steps without the hooks."""

        def __init__(self, session: Any, run_with_hooks_fn: Callable[..., Any]) -> None:
            self.session = session
            self.run_with_hooks = run_with_hooks_fn

        def request_stop(self) -> NoReturn:
            """Leaves the function, and the monitored session's `with` block."""
            raise StopIteration("the step function has asked to stop")

    def __init__(
        self, creator: SessionCreator, hooks: Iterable[SessionRunHook] | None, grace_seconds: float
    ) -> None:
        self._creator = creator
        self._grace_seconds = grace_seconds
        self._graph = get_default_graph()
        self._was_finalized = self._graph.finalized
        self._hooks = list(hooks or ())
        self._stop_requested = False
        self._closed = False
        self._stint: Stint | None = None
        self._pipeline: InputPipeline | None = None
        self._replacing = threading.RLock()
        self._has_begun = False
        self._restores = 0
        for hook in self._hooks:
            hook.begin()
        if isinstance(creator, ChiefSessionCreator | WorkerSessionCreator):
            for hook in missing_hooks(
                self._graph, self._hooks, isinstance(creator, ChiefSessionCreator)
            ):
                hook.begin()
                self._hooks.append(hook)
        preemption.protect(self)
        try:
            self._persist(lambda stint: None)
        except BaseException as error:
            self._close(error)
            raise

    @property
    def graph(self) -> Graph | None:
        return None if self._closed else self._graph

    def run(
        self,
        fetches: Any,
        feed_dict: Mapping[Any, Any] | None = None,
        options: RunOptions | None = None,
        run_metadata: RunMetadata | None = None,
    ) -> Any:
        """`Session.run`, among the hooks."""
        finished: dict[int, Any] = {}  # the result, by how many restores came before it

        def keep(result: Any) -> None:
            finished[self._restores] = result

        def run_once(stint: Stint) -> Any:
            # A fault in a hook's `after_run` must not repeat a step that no restore has undone.
            if self._restores in finished:
                return finished[self._restores]
            return self._run(stint, keep, fetches, feed_dict, options, run_metadata)

        return self._persist(run_once)

    def run_step_fn(self, step_fn: Callable[[StepContext], T]) -> T:
        """Calls `step_fn(step_context)`, and after a recovery calls it again."""
        if list(inspect.signature(step_fn).parameters) != ["step_context"]:
            raise ValueError("step_fn must take one argument, which is named step_context")

        def call(stint: Stint) -> T:
            run_with_hooks = partial(self._run, stint, lambda result: None)
            return step_fn(self.StepContext(stint.session, run_with_hooks))

        return self._persist(call)

    def should_stop(self) -> bool:
        """Whether a hook or a thread has asked to stop. Raises a failed thread's error."""
        if self._closed or self._stop_requested:
            return True
        return self._persist(Stint.should_stop)

    def close(self) -> None:
        """Ends the hooks, stops the threads and closes the session."""
        if self._closed:
            raise RuntimeError("this session is already closed")
        self._close(None)

    def __enter__(self) -> Self:
        return self

    def __exit__(
        self, kind: type[BaseException] | None, error: BaseException | None, _: TracebackType | None
    ) -> bool:
        """The end of the input ends the block without an error."""
        cleanly = error is None or isinstance(error, OutOfRangeError | StopIteration)
        waits = [rounds.wait.name for rounds in rounds_of(self._graph)]
        if isinstance(error, OutOfRangeError) and error.node_name in waits:
            _log.warning("%s", error)
        if not self._closed:
            self._close(None if cleanly else error)
        return cleanly

    def _run(
        self,
        stint: Stint,
        on_result: Callable[[Any], object],
        fetches: Any,
        feed_dict: Mapping[Any, Any] | None = None,
        options: RunOptions | None = None,
        run_metadata: RunMetadata | None = None,
    ) -> Any:
        if self._stop_requested:
            raise RuntimeError(
                "a hook has asked to stop; loop with `while not session.should_stop()`"
            )
        context = SessionRunContext(SessionRunArgs(fetches, feed_dict), stint.session)
        result, shares = run_among_hooks(self._hooks, context, options, run_metadata)
        on_result(result)
        for hook, values in zip(self._hooks, shares):
            hook.after_run(context, values)
        self._stop_requested |= context.stop_requested
        return result

    def _persist(self, action: Callable[[Stint], T]) -> T:
        """Does `action`, with as many new sessions as it takes."""
        patience = None
        while True:
            stint = None
            try:
                stint = self._stint or self._begin_stint()
                with preemption.steps:
                    return stint.do(action)
            except self._recovers_from as error:
                _log.warning("Recovering, because %s", str(error).partition(". To fix")[0])
                self._drop(stint)
                patience = patience or Patience()
                patience.pause("a session that lasts")

    def _begin_stint(self) -> Stint:
        with self._replacing, self._graph.as_default():
            if self._closed:
                raise RuntimeError("this session has been closed")
            if self._stint is not None:  # another thread has seen to it
                return self._stint
            session = self._next_session()
            stint = Stint(session, self._pipeline, self._grace_seconds)
            try:
                stint.do(self._start_threads_and_hooks)
            except BaseException:
                stint.abandon()
                raise
            self._stint = stint
            return stint

    def _next_session(self) -> Any:
        kept = None if self._pipeline is None else self._pipeline.session
        if self._has_begun:
            session, has_restored = replace_session(self._creator, kept)
            self._restores += has_restored
        else:
            session = self._creator.create_session()
        self._has_begun = True
        is_plain = type(session) is Session  # a user's creator may wrap it
        if not (is_plain and kept and kept._registration is session._registration):
            self._close_pipeline()
            self._pipeline = InputPipeline(session) if is_plain else None
        return session

    def _start_threads_and_hooks(self, stint: Stint) -> None:
        if (run := run_of(self._creator)) is not None:
            run.begin()
        stint.start_runners()
        for hook in self._hooks:
            hook.after_create_session(stint.session, stint.coord)
        if self._pipeline is not None:
            stint.session._resumed = frozenset()  # from here on, an initializer starts over

    def _drop(self, stint: Stint | None) -> None:
        with self._replacing:
            if stint is not None and stint is self._stint:
                self._stint = None
                stint.abandon()

    def _close(self, error: BaseException | None) -> None:
        with preemption.steps:
            try:
                if error is None and self._stint is not None:
                    self._stint.do(self._end_hooks)
                    self._stint.finish()
            finally:
                self._closed = True
                if self._stint is not None:
                    self._stint.abandon()
                self._stint = None
                self._close_pipeline()
                self._graph.finalized = self._was_finalized
                preemption.release(self)
                if (run := run_of(self._creator)) is not None:
                    run.end(on_purpose=error is None or isinstance(error, KeyboardInterrupt))

    def _close_pipeline(self) -> None:
        pipeline, self._pipeline = self._pipeline, None
        if pipeline is not None:
            pipeline.close(self._grace_seconds)

    def _save_before_exit(self) -> None:
        stint, pipeline = self._stint, self._pipeline
        savers = [hook for hook in self._hooks if isinstance(hook, CheckpointSaverHook)]
        if stint is None or not savers:
            return
        with ExitStack() as held:
            for saver in savers:
                held.enter_context(saver._saving)  # one that has begun would only start over
            for rounds in rounds_of(self._graph):
                rounds.updating.acquire(timeout=_ROUND_SECONDS)  # for good: no other round begins
            session = stint.session
            if pipeline is not None:
                session = pipeline.session._sibling()
                stint.cut_off()
                preemption.steps.wait(_ROUND_SECONDS)
            for saver in savers:
                saver._save_if_changed(session)

    def _end_hooks(self, stint: Stint) -> None:
        for hook in self._hooks:
            hook.end(stint.session)

    def _tf_sess(self) -> Any:
        """The session underneath. Programs reach for it by TensorFlow's private names."""
        return None if self._stint is None else self._stint.session

    _sess = property(_tf_sess)


class MonitoredSession(_MonitoredSession):
    """A session that calls hooks, runs the queue runners, and outlives the loss of a task.

    When a step raises AbortedError or UnavailableError, it gets a new session from
    `session_creator`, and runs the step again.
    """

    _recovers_from = RECOVERABLE

    def __init__(
        self,
        session_creator: SessionCreator | None = None,
        hooks: Iterable[SessionRunHook] | None = None,
        stop_grace_period_secs: float = 120,
    ) -> None:
        super().__init__(session_creator or ChiefSessionCreator(), hooks, stop_grace_period_secs)


class SingularMonitoredSession(_MonitoredSession):
    """A chief's MonitoredSession that does not recover, and so can give out its one session."""

    def __init__(
        self,
        hooks: Iterable[SessionRunHook] | None = None,
        scaffold: Scaffold | None = None,
        master: str = "",
        config: ConfigProto | None = None,
        checkpoint_dir: str | os.PathLike[str] | None = None,
        stop_grace_period_secs: float = 120,
        checkpoint_filename_with_path: str | None = None,
    ) -> None:
        creator = ChiefSessionCreator(
            scaffold, master, config, checkpoint_dir, checkpoint_filename_with_path
        )
        super().__init__(creator, hooks, stop_grace_period_secs)

    def raw_session(self) -> Any:
        """The session underneath, whose steps the hooks do not see."""
        return self._tf_sess()
