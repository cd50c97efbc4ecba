"""Runs the one task of a pod, of our own manifests or of Kubeflow's TFJob.

This stays as the container's first process. The kernel shields that one from SIGTERM unless it has
a handler, so a bare script there would ignore Kubernetes until it was killed.
"""

from __future__ import annotations

import json
import os
import re
import signal
from dataclasses import replace
from pathlib import Path

from tfmini_core.cluster import address_file, cluster_config
from tfmini_core.cluster.addresses import Address
from tfmini_core.cluster.cluster_config import ClusterConfig
from tfmini_core.cluster.spec import ClusterSpec
from tfmini_core.system.host import usable_cores
from tfmini_tools.launcher import credentials, gpus
from tfmini_tools.launcher.interfaces import own_ips
from tfmini_tools.launcher.job import Job, TaskId, tasks_of
from tfmini_tools.launcher.local import ThisMachine, launch_here
from tfmini_tools.launcher.noticeboard import Noticeboard
from tfmini_tools.launcher.output import Output
from tfmini_tools.launcher.peers import Peers, post_refusal
from tfmini_tools.launcher.signals import exit_on_signal, handling_stop_signals, shell_status
from tfmini_tools.launcher.supervisor import Supervisor
from tfmini_tools.launcher.waiting import wait_for

# Our manifests replace a pod that ends with one of these: its launcher was killed, or told to stop.
REPLACED_STATUSES = [shell_status(-signal.SIGKILL), shell_status(-signal.SIGTERM)]
VOLUME_SECONDS = 600.0
MOST_DYNAMIC_PS = 1000

_REFUSED = 2  # the status of a usage error


def launch_in_pod(job: Job, noticeboard: Path | None) -> int:
    config = cluster_config.from_environment()
    if config is None:  # TFJob sets none for a job of one task
        return launch_here(replace(job, workers=1, ps=0))
    cluster, own, output = config.cluster, _own_task(config), Output(job)
    if job.classic_flags and any(isinstance(tasks, dict) for tasks in cluster.as_dict().values()):
        raise ValueError("--classic-flags cannot list a cluster of dynamic workers; read TF_CONFIG")
    with handling_stop_signals(exit_on_signal), credentials.stored(_certificates(job)) as folder:
        if own.job in cluster.jobs:  # TFJob's evaluator need not be, and serves nothing
            address = Address.parse(cluster.task_address(*own))
            _wait_for_own_name(address.host, output)
            output.say(
                f"to watch the job, from here: {credentials.status_command(folder, address)}"
            )
        board = Noticeboard(_make_directory(noticeboard, output), own) if noticeboard else None
        try:
            if board is not None:
                _check_first_use(board, own)
            cards = _own_cards(job, own, output)
        except ValueError:
            if (
                board is not None
            ):  # the other pods may be another Job's, which does not fail with ours
                post_refusal(board, _REFUSED)
            raise
        settings = job.environment(own, cluster, usable_cores(), cards=cards)
        settings |= credentials.task_settings(folder)
        if _is_tfjobs(config):
            settings["TF_CONFIG"] = _tf_config_of_tfjob(cluster)
        if own.is_ps and cluster.jobs == ["ps"]:
            settings |= _introduce_the_other_ps(cluster, own, folder)
        site = ThisMachine(job, cluster, {own: settings}, output)
        with Peers(own, cluster, settings, board, site.events, output, are_replaced=True) as peers:
            supervisor = Supervisor(job, site, output, peers)
            status = supervisor.run()
    has_failed_for_good = board is not None and supervisor.policy.failure is not None
    return 1 if has_failed_for_good and status in REPLACED_STATUSES else status


def _is_tfjobs(config: ClusterConfig) -> bool:
    """Ours leaves the task's index to that of the pod."""
    is_indexed = config.task_index is None and "JOB_COMPLETION_INDEX" in os.environ
    return config.job is not None and not is_indexed


def _own_task(config: ClusterConfig) -> TaskId:
    if config.job is not None and _is_tfjobs(config):
        return TaskId(config.job, config.task_index or 0)
    tasks = [task for task in tasks_of(config.cluster) if config.job in (None, task.job)]
    index = os.environ.get("JOB_COMPLETION_INDEX", "")
    if not index.isdecimal() or int(index) >= len(tasks):
        raise ValueError(
            f"TF_CONFIG names no task, so JOB_COMPLETION_INDEX must be below {len(tasks)}, "
            f"but it is {index!r}"
        )
    return tasks[int(index)]


def _own_cards(job: Job, own: TaskId, output: Output) -> list[str]:
    wanted = 0 if own.is_ps else job.gpus or 0
    demand = gpus.Demand(wanted, 1, f"give the container the limit nvidia.com/gpu: {wanted}")
    return gpus.deal(demand, os.environ, output.warn)[0]


def _check_first_use(board: Noticeboard, own: TaskId) -> None:
    """An earlier Job's notices would have this one finish, or fail, before it has begun."""
    if not (uid := os.environ.get("JOB_UID")):
        return
    earlier = board.read("job").get(own)
    if earlier is not None and earlier.values != [uid]:
        raise ValueError(
            f"an earlier Job has used the noticeboard {board.directory}; "
            "for each run, print new manifests with tfmini launch --kubernetes"
        )
    board.post("job", uid)


def _certificates(job: Job) -> credentials.Bundle:
    """A TFJob's pods have only their token in common, so each makes its certificates from that."""
    given = credentials.own_credentials(job)
    return credentials.new_certificates(job, given.token) if given.token and not given.tls else {}


def _tf_config_of_tfjob(cluster: ClusterSpec) -> str:
    """With the cluster where scripts look for it, and all else as TFJob has it."""
    config = cluster_config.load(os.environ["TF_CONFIG"])
    jobs = config.pop("sparseCluster", None) or config["cluster"]
    return json.dumps(config | {"cluster": {job: [] for job in jobs} | cluster.as_dict()})


def _introduce_the_other_ps(cluster: ClusterSpec, own: TaskId, folder: Path) -> dict[str, str]:
    """With dynamic workers a ps is told of no other, yet may need their values, as Adam's does.

    TFJob calls them all NAME-ps-INDEX, and only one that a step names is ever dialled.
    """
    parts = re.fullmatch(rf"([\w-]+-ps-){own.number}([.:].*)", cluster.task_address(*own))
    if parts is None:
        return {}
    path = folder / "cluster.json"
    addresses = [f"{parts[1]}{number}{parts[2]}" for number in range(MOST_DYNAMIC_PS)]
    address_file.announce(path, ClusterSpec({"ps": addresses}))
    return {address_file.VARIABLE: str(path)}


def _wait_for_own_name(name: str, output: Output) -> None:
    """A new pod's name is at first unknown to DNS, or still that of the pod which it replaces."""
    wait_for(lambda: None if own_ips(name) else f"the name {name} to lead to this pod", output)


def _make_directory(directory: Path, output: Output) -> Path:
    """A new volume is often root's, until the manifests' other Job has run."""

    def missing() -> str | None:
        try:
            directory.mkdir(exist_ok=True)
        except PermissionError:
            return f"the right to write to {directory.parent}"
        except OSError as error:
            raise ValueError(
                f"cannot make the --noticeboard {directory}: {error.strerror}"
            ) from None
        return None

    fix = f"give the volume to the user {os.geteuid()}, or use a storage class that applies fsGroup"
    wait_for(missing, output, VOLUME_SECONDS, fix)
    return directory
