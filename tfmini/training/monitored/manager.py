"""`tf.train.SessionManager`: opens a session whose variables are ready, as chief or as worker.

The chief breaks the seals, evicts the workers' sessions, restores, and mends the seals. A worker
first joins the tasks and then looks at the seals. So either it sees that a restore is under way, or
that restore evicts it: no step runs on variables that are half restored.
"""

from __future__ import annotations

import logging
import math
import os
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from typing import Any, NamedTuple

from tfmini.framework.defaults import get_default_graph
from tfmini.framework.graph import Graph
from tfmini.saving.checkpoints.saver import SAVE_LISTENERS
from tfmini.sessions.session import Session
from tfmini.training.monitored.patience import Patience
from tfmini.training.monitored.runs import Run
from tfmini.training.monitored.seals import Seal, Seals
from tfmini.training.sync.rounds import rounds_of
from tfmini_core.errors import (
    AbortedError,
    DeadlineExceededError,
    FailedPreconditionError,
    UnavailableError,
)
from tfmini_core.formats.bundle.checkpoint_state import newest_sound_checkpoint, read_state
from tfmini_core.formats.paths import local_path
from tfmini_core.proto.config_pb2 import ConfigProto, RunOptions

__all__ = ["SessionManager"]

# A task has died, restarted or been cut off. A new session may succeed.
RECOVERABLE = (AbortedError, UnavailableError)

_NAMES_SHOWN = 5

_log = logging.getLogger("tfmini")


class Predecessor(NamedTuple):
    """What a new session takes over from one that has failed."""

    session: Session
    initializers: frozenset[str]  # those that must not reset what has survived


class SessionManager:
    """`ready_op` and `ready_for_local_init_op` give the names of what is not ready, if anything.

    A worker looks again at least four times a second, whatever `recovery_wait_secs` allows.
    """

    def __init__(
        self,
        local_init_op: Any = None,
        ready_op: Any = None,
        ready_for_local_init_op: Any = None,
        graph: Graph | None = None,
        recovery_wait_secs: float = 30,
        local_init_run_options: RunOptions | None = None,
        local_init_feed_dict: Mapping[Any, Any] | None = None,
    ) -> None:
        if ready_for_local_init_op is not None and local_init_op is None:
            raise ValueError("ready_for_local_init_op is of no use without a local_init_op")
        self._local_init_op = local_init_op
        self._ready_op = ready_op
        self._ready_for_local_init_op = ready_for_local_init_op
        self._graph = graph or get_default_graph()
        self._recovery_wait_secs = recovery_wait_secs
        self._local_init_run_options = local_init_run_options
        self._local_init_feed_dict = local_init_feed_dict
        self._has_prepared = False
        self._takeovers = 0  # how often it has restored or initialized
        self._run: Run | None = None
        self._predecessor: Predecessor | None = None  # set while a monitored session recovers

    def prepare_session(
        self,
        master: str,
        init_op: Any = None,
        saver: Any = None,
        checkpoint_dir: str | os.PathLike[str] | None = None,
        checkpoint_filename_with_path: str | None = None,
        wait_for_checkpoint: bool = False,
        max_wait_secs: float = 7200,
        config: ConfigProto | None = None,
        init_feed_dict: Mapping[Any, Any] | None = None,
        init_fn: Callable[[Session], object] | None = None,
    ) -> Session:
        """For the chief: goes on from the tasks' variables, if they are those of its own run.

        Otherwise it restores the newest sound checkpoint, or if there is none it initializes.
        """
        run = self._follow_run(master, config, checkpoint_dir, checkpoint_filename_with_path)
        if run is not None and run.is_intact() and (going_on := self._go_on(master, config)):
            _log.warning("Training goes on from the variables that the tasks still hold")
            _take_over_checkpoints(saver, checkpoint_dir)
            self._has_prepared = True
            return going_on
        patience = max_wait_secs if wait_for_checkpoint else 0
        path = self._find_checkpoint(saver, checkpoint_dir, checkpoint_filename_with_path, patience)
        if path is None and init_op is None and init_fn is None and self._local_init_op is None:
            raise RuntimeError("there is no checkpoint, and no init_op, init_fn or local_init_op")
        with self._taking_over(master, config) as (session, held_a_model):
            if path is not None:
                self._restore(session, saver, path, checkpoint_dir, held_a_model)
            else:
                if held_a_model:
                    _log.warning(
                        "There is no checkpoint, so training starts again from the initial values, "
                        "and the progress so far is lost. Give a checkpoint_dir to keep it."
                    )
                if init_op is not None:
                    session.run(init_op, feed_dict=init_feed_dict)
                if init_fn is not None:
                    init_fn(session)
            if lacking := self._initialize_locals(session):
                done = "the initializers have run" if path is None else f"{path} is restored"
                raise RuntimeError(f"the model is not ready although {done}: {lacking}")
            self._restart_rounds(session)
        self._has_prepared = True
        return session

    def recover_session(
        self,
        master: str,
        saver: Any = None,
        checkpoint_dir: str | os.PathLike[str] | None = None,
        checkpoint_filename_with_path: str | None = None,
        wait_for_checkpoint: bool = False,
        max_wait_secs: float = 7200,
        config: ConfigProto | None = None,
    ) -> tuple[Session, bool]:
        """A session, and whether a checkpoint was restored into it and left it ready."""
        patience = max_wait_secs if wait_for_checkpoint else 0
        path = self._find_checkpoint(saver, checkpoint_dir, checkpoint_filename_with_path, patience)
        if path is None:
            with self._opening(master, config) as session:
                self._initialize_locals(session)
            return session, False
        with self._taking_over(master, config) as (session, held_a_model):
            self._restore(session, saver, path, checkpoint_dir, held_a_model)
            is_ready = not self._initialize_locals(session)
            if is_ready:
                self._restart_rounds(session)
        return session, is_ready

    def wait_for_session(
        self, master: str, config: ConfigProto | None = None, max_wait_secs: float | None = math.inf
    ) -> Session:
        """For a worker: waits until the chief has made the variables ready."""
        limit = math.inf if max_wait_secs is None else max_wait_secs
        patience = Patience(limit, self._recovery_wait_secs)
        while True:
            try:
                with (
                    self._opening(master, config, _deadline(patience, config)) as session,
                    Seals(self._graph, master, config) as seals,
                ):
                    while lacking := self._initialize_locals(
                        session, seals, _deadline(patience, config)
                    ):
                        patience.pause(f"the chief to restore or initialize the model: {lacking}")
                return session
            except RECOVERABLE as error:
                patience.pause(f"the cluster: {error}")

    def _follow_run(
        self, master: str, config: ConfigProto | None, folder: Any, path: str | None
    ) -> Run | None:
        """None for a local session, whose variables end with it."""
        if not master:
            return None
        real_folder = os.path.realpath(local_path(folder)) if folder else None
        run = Run(self._graph, master, config, real_folder, path)
        self._run = self._run if self._run == run else run
        self._graph.get_collection_ref(SAVE_LISTENERS)[:] = [self._run]
        return self._run

    def _go_on(self, master: str, config: ConfigProto | None) -> Session | None:
        """For a chief: a new session, if the variables need no restore."""
        with self._opening(master, config) as session, Seals(self._graph, master, config) as seals:
            if (
                seals.read() is Seal.WHOLE
                and all(rounds.can_go_on(session) for rounds in rounds_of(self._graph))
                and not self._initialize_locals(session, seals)
            ):
                return session
        session.close()
        return None

    @contextmanager
    def _opening(
        self, master: str, config: ConfigProto | None, options: RunOptions | None = None
    ) -> Iterator[Session]:
        """A session that stays open unless the block fails."""
        session = self._inherit(options) or Session(master, self._graph, _evictable(master, config))
        try:
            yield session
        except BaseException:
            session.close()
            raise

    def _inherit(self, options: RunOptions | None) -> Session | None:
        if self._predecessor is None:
            return None
        try:
            self._predecessor.session._rejoin_tasks(options)
        except AbortedError:  # its master has restarted, and its state is gone
            return None
        session = self._predecessor.session._sibling()
        session._resumed = self._predecessor.initializers
        return session

    @contextmanager
    def _taking_over(
        self, master: str, config: ConfigProto | None
    ) -> Iterator[tuple[Session, bool]]:
        """A session that has the variables to itself, and whether training had begun on them."""
        with Seals(self._graph, master, config) as seals:
            held_a_model = self._has_prepared or seals.read() is Seal.WHOLE
            self._takeovers += 1
            seals.break_all()
            with self._opening(master, config) as session:
                yield session, held_a_model
                seals.mend_all()

    def _find_checkpoint(
        self, saver: Any, folder: Any, path: str | None, seconds: float
    ) -> str | None:
        if folder and path:
            raise ValueError(
                "give either checkpoint_dir or checkpoint_filename_with_path, not both"
            )
        if saver is None or not folder:
            return None if saver is None else path or None
        patience = Patience(seconds, self._recovery_wait_secs)
        with suppress(DeadlineExceededError):
            while (found := newest_sound_checkpoint(folder)) is None:
                patience.pause(f"a checkpoint in {os.fspath(folder)}")
            return found
        return None

    def _restore(
        self, session: Session, saver: Any, path: str, folder: Any, rolls_back: bool
    ) -> None:
        _log.log(logging.WARNING if rolls_back else logging.INFO, "Training goes on from %s", path)
        saver.restore(session, path)
        _take_over_checkpoints(saver, folder)

    def _restart_rounds(self, session: Session) -> None:
        for rounds in rounds_of(self._graph):
            session.run(list(rounds.resets))
            rounds.is_torn = False

    def _initialize_locals(
        self, session: Session, seals: Seals | None = None, options: RunOptions | None = None
    ) -> str:
        """Runs `local_init_op` if it can. Returns what the model still lacks, if anything."""

        def lacks(report: Any) -> str:
            lacking = _not_ready(session, report, options)
            if not lacking and seals is not None and seals.read() is Seal.BROKEN:
                return "it has begun to, and has not finished"
            return lacking

        if self._local_init_op is not None:
            if lacking := lacks(self._ready_for_local_init_op):
                return lacking
            session.run(
                self._local_init_op, self._local_init_feed_dict, self._local_init_run_options
            )
        return lacks(self._ready_op)


def _evictable(master: str, config: ConfigProto | None) -> ConfigProto:
    if not isinstance(config, ConfigProto | None):
        raise TypeError(f"config must be a tf.ConfigProto, but is a {type(config).__name__}")
    fenced = ConfigProto(evictable=bool(master))
    fenced.MergeFrom(config or ConfigProto())
    return fenced


def _take_over_checkpoints(saver: Any, folder: Any) -> None:
    if saver is not None and folder and (state := read_state(folder)) is not None:
        saver.recover_last_checkpoints(state.all_model_checkpoint_paths)


def _not_ready(session: Session, report: Any, options: RunOptions | None) -> str:
    if report is None:
        return ""
    try:
        names = session.run(report, options=options)
    except FailedPreconditionError as error:  # how `assert_variables_initialized` reports
        if "uninitialized" not in error.message:
            raise
        return error.message
    if names is None or names.dtype != object or not names.size:
        return ""
    more = f" and {names.size - _NAMES_SHOWN} more" if names.size > _NAMES_SHOWN else ""
    shown = ", ".join(name.decode() for name in names.ravel()[:_NAMES_SHOWN])
    return f"there is no value in {shown}{more}"


def _deadline(patience: Patience, config: ConfigProto | None) -> RunOptions | None:
    """A step waits for a task that is not up, and that wait counts towards the limit too."""
    if math.isinf(patience.seconds_left) or (config is not None and config.operation_timeout_in_ms):
        return None
    return RunOptions(timeout_in_ms=round(max(patience.seconds_left, 1) * 1000))
