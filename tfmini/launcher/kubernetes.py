"""A job as Kubernetes objects.

All tasks are the pods of one Indexed Job, ps first. That gives each a name which outlasts its
restarts, and lets the Job's success policy stop the ps once the workers have finished. A pod's own
launcher restarts its task and counts the crashes, since Kubernetes never refills a budget.
"""

from __future__ import annotations

import base64
import json
import math
import re
from dataclasses import dataclass
from typing import Any, TypeAlias

from tfmini.launcher import credentials
from tfmini.launcher.job import Job, cluster_of
from tfmini.launcher.pod import REPLACED_STATUSES
from tfmini_core.addresses import Address

Object: TypeAlias = dict[str, Any]

CHECKPOINTS = "/checkpoints"
CERTIFICATES = "/etc/tfmini"
USER = 10001  # as in the Dockerfile

_NAME = re.compile(r"[a-z]([a-z0-9-]{0,48}[a-z0-9])?")  # leaves room for a pod's index and suffix
_QUANTITY = re.compile(r"\d+(\.\d+)?([KMGTP]i|[kMGTP])?")
_EXIT_SECONDS = 10  # for a ps to stop in, once the workers have had their time
_FAILURE_RULES = [
    {"action": "Ignore", "onPodConditions": [{"type": "DisruptionTarget", "status": "True"}]},
    {"action": "Ignore", "onExitCodes": {"operator": "In", "values": REPLACED_STATUSES}},
    # Any other status is that of a launcher which has given up. With 128 it has not started.
    {"action": "FailJob", "onExitCodes": {"operator": "NotIn", "values": [0, 128]}},
]
_UNPRIVILEGED = {"allowPrivilegeEscalation": False, "capabilities": {"drop": ["ALL"]}}


@dataclass(frozen=True)
class Deployment:
    name: str
    image: str
    port: int
    memory: str  # for each task
    storage: str
    tls_secret: str | None = None  # one that holds the files of `tfmini certs`

    def __post_init__(self) -> None:
        if not _NAME.fullmatch(self.name):
            raise ValueError(
                f"{self.name!r} cannot name Kubernetes objects; give a --name of up to 50 "
                "lower-case letters, digits and '-', which starts with a letter"
            )
        for flag, quantity in (("--memory", self.memory), ("--storage", self.storage)):
            if not _QUANTITY.fullmatch(quantity):
                raise ValueError(f"{flag} is {quantity!r}; write it like 4Gi")

    @property
    def labels(self) -> dict[str, str]:
        return {"app.kubernetes.io/name": "tfmini", "app.kubernetes.io/instance": self.name}

    def object(self, version: str, kind: str, suffix: str = "", **fields: object) -> Object:
        metadata = {"name": self.name + suffix, "labels": self.labels}
        return {"apiVersion": version, "kind": kind, "metadata": metadata, **fields}


def manifests(job: Job, deployment: Deployment) -> Object:
    """What `kubectl create -f -` takes. It holds a new token, and a new private key."""
    if deployment.tls_secret and job.trusted_network:
        raise ValueError("give either --tls-secret or --trusted-network, not both")
    made = {} if deployment.tls_secret else credentials.new_certificates(job)
    files = credentials.new_token() | {n: made[n] for n in credentials.TASK_FILES if made}
    data = {name: base64.b64encode(content).decode() for name, content in files.items()}
    claim = {
        "accessModes": ["ReadWriteMany"],  # each ps writes its own part of a checkpoint
        "resources": {"requests": {"storage": deployment.storage}},
    }
    service = {
        "clusterIP": "None",
        "selector": deployment.labels,
        "publishNotReadyAddresses": True,  # a task needs its own name in order to become ready
        "ports": [{"name": "grpc", "port": deployment.port}],
    }
    tasks = len(job.tasks)
    pods = {
        "completionMode": "Indexed",
        "completions": tasks,
        "parallelism": tasks,
        "backoffLimitPerIndex": job.max_restarts,  # for pods that fail before their launcher starts
        "maxFailedIndexes": 0,
        "successPolicy": {"rules": [{"succeededIndexes": _interval(job.ps, tasks - 1)}]},
        "podReplacementPolicy": "Failed",  # never two pods with one name
        "podFailurePolicy": {"rules": _FAILURE_RULES},
        "template": {"metadata": {"labels": deployment.labels}, "spec": _pod(job, deployment)},
    }
    items = [
        # Immutable, or applying the output again would give restarted pods other credentials.
        deployment.object("v1", "Secret", immutable=True, data=data),
        deployment.object("v1", "PersistentVolumeClaim", spec=claim),
        deployment.object("v1", "Service", spec=service),
        deployment.object("batch/v1", "Job", "-chown", spec=_volume_job(deployment)),
        deployment.object("batch/v1", "Job", spec=pods),
    ]
    return {"apiVersion": "v1", "kind": "List", "items": items}


def _interval(first: int, last: int) -> str:
    return str(first) if first == last else f"{first}-{last}"


def _checkpoints(deployment: Deployment) -> Object:
    return {"name": "checkpoints", "persistentVolumeClaim": {"claimName": deployment.name}}


def _volume_job(deployment: Deployment) -> Object:
    """Gives the volume to the tasks' user, which `fsGroup` does for few ReadWriteMany volumes.

    That takes root. As an init container it would shut the tasks out of a `restricted` namespace,
    even where the volume needs no change. As a Job of its own it alone is refused there.
    """
    container = {
        "name": "chown",
        "image": deployment.image,
        # A server that refuses this decides for itself who may write, and the tasks will see.
        "command": ["sh", "-c", f"chown {USER}:{USER} {CHECKPOINTS} || true"],
        "resources": {"requests": {"cpu": "10m", "memory": "32Mi"}, "limits": {"memory": "32Mi"}},
        "securityContext": _UNPRIVILEGED | {"capabilities": {"drop": ["ALL"], "add": ["CHOWN"]}},
        "volumeMounts": [{"name": "checkpoints", "mountPath": CHECKPOINTS}],
    }
    pod = {
        "restartPolicy": "Never",
        "automountServiceAccountToken": False,
        "securityContext": {"runAsUser": 0, "seccompProfile": {"type": "RuntimeDefault"}},
        "containers": [container],
        "volumes": [_checkpoints(deployment)],
    }
    lifetime = {"activeDeadlineSeconds": 86400, "ttlSecondsAfterFinished": 600}  # refused or not
    return {**lifetime, "template": {"spec": pod}}


def _pod(job: Job, deployment: Deployment) -> Object:
    volumes, container = [_checkpoints(deployment)], _container(job, deployment)
    if not job.trusted_network:
        secret = {"secretName": deployment.tls_secret or deployment.name, "defaultMode": 0o440}
        settings = credentials.tls_settings(CERTIFICATES)
        volumes.append({"name": "tls", "secret": secret})
        container["volumeMounts"].append({"name": "tls", "mountPath": CERTIFICATES})
        container["env"] += [{"name": name, "value": value} for name, value in settings.items()]
    return {
        "subdomain": deployment.name,
        "terminationGracePeriodSeconds": math.ceil(job.grace) + _EXIT_SECONDS,
        "restartPolicy": "Never",
        "automountServiceAccountToken": False,
        "securityContext": {
            "runAsNonRoot": True,
            "runAsUser": USER,
            "fsGroup": USER,  # which lets the task read its key
            "seccompProfile": {"type": "RuntimeDefault"},
        },
        "containers": [container],
        "volumes": volumes,
    }


def _container(job: Job, deployment: Deployment) -> Object:
    name, port = deployment.name, deployment.port
    hosts = {task: Address(f"{name}-{n}.{name}", port) for n, task in enumerate(job.tasks)}
    cpus = job.cpus or 1
    flags = [
        "--in-pod",
        f"--noticeboard={CHECKPOINTS}/.tfmini-$(JOB_UID)",  # the volume may outlast the Job
        f"--cpus={cpus:g}",
        f"--max-restarts={job.max_restarts}",
        f"--grace={job.grace:g}",
    ]
    ports = [{"name": "grpc", "containerPort": port}]
    if job.classic_flags:
        flags.append("--classic-flags")
    if job.trusted_network:
        flags.append("--trusted-network")
    if job.json_logs:
        flags.append("--log-format=json")
    if job.metrics is not None:
        flags.append(f"--metrics={job.metrics}")
        ports.append({"name": "metrics", "containerPort": job.metrics.port})
    job_uid = {"fieldPath": "metadata.labels['batch.kubernetes.io/controller-uid']"}
    return {
        "name": "task",
        "image": deployment.image,
        "command": ["tfmini", "launch", *flags],
        # Kubernetes would replace $(NAME), and turns $$ back into $.
        "args": [word.replace("$", "$$") for word in (job.script, *job.arguments)],
        "env": [
            {"name": "TF_CONFIG", "value": json.dumps({"cluster": cluster_of(hosts).as_dict()})},
            {"name": "TFMINI_TOKEN", "valueFrom": {"secretKeyRef": {"name": name, "key": "token"}}},
            {"name": "JOB_UID", "valueFrom": {"fieldRef": job_uid}},
        ],
        "ports": ports,
        "resources": {
            "requests": {"cpu": f"{round(cpus * 1000)}m", "memory": deployment.memory},
            "limits": {"memory": deployment.memory},
        },
        "readinessProbe": {"tcpSocket": {"port": port}},  # the launcher sees to liveness
        "securityContext": _UNPRIVILEGED,
        "volumeMounts": [{"name": "checkpoints", "mountPath": CHECKPOINTS}],
    }
