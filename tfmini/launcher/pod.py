"""Starts the script inside a pod, of our own manifests or of Kubeflow's TFJob.

This stays as the container's first process. The kernel shields that one from SIGTERM unless it has
a handler, so a bare script there would ignore Kubernetes until it was killed.
"""

from __future__ import annotations

import os
import signal
import socket
import time
from queue import SimpleQueue

from tfmini.launcher.job import Job, TaskId
from tfmini.launcher.output import Output
from tfmini.launcher.policy import shell_status
from tfmini.launcher.process import TaskProcess
from tfmini.launcher.signals import terminate_as_interrupt
from tfmini_core import cluster_config, json_logs
from tfmini_core.addresses import Address
from tfmini_core.cancellation import FIRST_NOTICE_SECONDS, NOTICE_SECONDS, log_wait
from tfmini_core.cluster_config import ClusterConfig
from tfmini_core.host import usable_cores

_POLL_SECONDS = 0.25


def launch_in_pod(job: Job) -> int:
    """Runs this pod's task once. Restarts are Kubernetes' own."""
    config = cluster_config.from_environment()
    if config is None:
        raise ValueError("--in-pod needs TF_CONFIG, which our manifests and TFJob both set")
    cluster, task = config.cluster, _own_task(config)
    if job.json_logs:
        json_logs.start(task.name)
    if task.job in cluster.jobs:  # TFJob's evaluator is not, and serves nothing
        with terminate_as_interrupt():
            wait_for_own_name(Address.parse(cluster.task_address(*task)))
    output, statuses = Output(job), SimpleQueue[int]()
    settings = job.environment(task, cluster, usable_cores())
    # TFJob's has more in it than the cluster and the task, and the script may want that.
    if config.job is not None:
        del settings["TF_CONFIG"]
    process = TaskProcess(
        job.command(task, cluster),
        settings,
        lambda stream, text: output.relay(task, stream, text),
        statuses.put,
    )
    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, lambda number, _: process.send_signal(number))
    return shell_status(statuses.get())


def _own_task(config: ClusterConfig) -> TaskId:
    """From TFJob's `TF_CONFIG`, or from ours, which leaves the task to the pod's index."""
    cluster = config.cluster
    if config.job is not None:
        return TaskId(config.job, config.task_index or 0)
    tasks = [TaskId(job, n) for job in cluster.jobs for n in cluster.task_indices(job)]
    index = os.environ.get("JOB_COMPLETION_INDEX", "")
    if not index.isdecimal() or int(index) >= len(tasks):
        raise ValueError(
            f"TF_CONFIG names no task, so JOB_COMPLETION_INDEX must be below {len(tasks)}, "
            f"but it is {index!r}"
        )
    return tasks[int(index)]


def wait_for_own_name(address: Address) -> None:
    """A new pod's name is at first unknown to DNS, or still that of the pod which it replaces."""
    began = time.monotonic()
    notice_at = began + FIRST_NOTICE_SECONDS
    while not _is_local(address.host):
        if time.monotonic() > notice_at:
            log_wait(f"the name {address.host} to lead to this pod", began)
            notice_at += NOTICE_SECONDS
        time.sleep(_POLL_SECONDS)


def _is_local(host: str) -> bool:
    try:
        family, kind, _, _, where = socket.getaddrinfo(host, 0, type=socket.SOCK_STREAM)[0]
        with socket.socket(family, kind) as probe:
            probe.bind(where)
    except OSError:
        return False
    return True
