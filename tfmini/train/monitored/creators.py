"""How a monitored session gets each of its sessions: as the chief, or as a worker."""

from __future__ import annotations

import abc
import os
from typing import Any

from tfmini.client.session import Session
from tfmini.train.monitored.manager import SessionManager
from tfmini.train.monitored.scaffold import Scaffold
from tfmini_core.proto.config_pb2 import ConfigProto

__all__ = ["ChiefSessionCreator", "SessionCreator", "WorkerSessionCreator"]


class SessionCreator(abc.ABC):
    @abc.abstractmethod
    def create_session(self) -> Any:
        """A new session whose variables are ready."""


class _ScaffoldCreator(SessionCreator):
    def __init__(self, scaffold: Scaffold | None, master: str, config: ConfigProto | None) -> None:
        self._scaffold = scaffold or Scaffold()
        self._master = master
        self._config = config
        self._session_manager: SessionManager | None = None

    def _manager(self) -> SessionManager:
        scaffold = self._scaffold.finalize()
        self._session_manager = self._session_manager or SessionManager(
            scaffold.local_init_op,
            scaffold.ready_op,
            scaffold.ready_for_local_init_op,
            local_init_feed_dict=scaffold.local_init_feed_dict,
        )
        return self._session_manager


class ChiefSessionCreator(_ScaffoldCreator):
    """Restores the variables from a checkpoint, or initializes them if there is none."""

    def __init__(
        self,
        scaffold: Scaffold | None = None,
        master: str = "",
        config: ConfigProto | None = None,
        checkpoint_dir: str | os.PathLike[str] | None = None,
        checkpoint_filename_with_path: str | None = None,
    ) -> None:
        super().__init__(scaffold, master, config)
        self._checkpoint_dir = checkpoint_dir
        self._checkpoint_filename_with_path = checkpoint_filename_with_path

    def create_session(self) -> Session:
        manager, scaffold = self._manager(), self._scaffold
        return manager.prepare_session(
            self._master,
            scaffold.init_op,
            scaffold.saver,
            self._checkpoint_dir,
            self._checkpoint_filename_with_path,
            config=self._config,
            init_feed_dict=scaffold.init_feed_dict,
            init_fn=scaffold.init_fn,
        )


class WorkerSessionCreator(_ScaffoldCreator):
    """Waits for the chief to make the variables ready."""

    def __init__(
        self,
        scaffold: Scaffold | None = None,
        master: str = "",
        config: ConfigProto | None = None,
        max_wait_secs: float = 30 * 60,
    ) -> None:
        super().__init__(scaffold, master, config)
        self._max_wait_secs = max_wait_secs

    def create_session(self) -> Session:
        return self._manager().wait_for_session(self._master, self._config, self._max_wait_secs)


def replace_session(creator: SessionCreator) -> tuple[Any, bool]:
    """A session after a fault, and whether getting it may have set the variables back."""
    if type(creator) is ChiefSessionCreator:  # a subclass may add to `create_session`
        resumed = creator._manager()._resume_session(creator._master, creator._config)
        if resumed is not None:
            return resumed, False
    return creator.create_session(), not isinstance(creator, WorkerSessionCreator)
