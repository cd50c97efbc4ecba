"""The one module that joins the client to the back end. It is imported only when one is needed."""

from collections.abc import Sequence
from functools import partial

from tfmini_core.devices import LOCAL_TASK
from tfmini_core.services import MasterService, WorkerService
from tfmini_master.service import Master
from tfmini_worker.environment import Environment
from tfmini_worker.executor import evaluate
from tfmini_worker.service import Worker


class _InProcessCluster:
    def __init__(self, tasks: Sequence[str]) -> None:
        self._workers = {task: Worker(task, self) for task in tasks}

    def tasks(self) -> Sequence[str]:
        return list(self._workers)

    def worker(self, task: str) -> WorkerService:
        return self._workers[task]


def in_process_master(tasks: Sequence[str] = (LOCAL_TASK,)) -> MasterService:
    """A master with workers of its own, which it calls directly."""
    return Master(_InProcessCluster(tasks), tasks[0], partial(evaluate, env=Environment(tasks[0])))
