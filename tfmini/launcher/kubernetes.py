"""A job as Kubernetes objects.

All tasks are the pods of one Indexed Job, ps first. That gives each a name which outlasts its
restarts, and lets the Job's success policy stop the ps once the workers have finished.
"""

from __future__ import annotations

import base64
import json
import re
from dataclasses import dataclass
from typing import Any, TypeAlias

from tfmini.launcher.job import Job, cluster_of
from tfmini.launcher.tokens import new_secret
from tfmini_core.addresses import Address

Object: TypeAlias = dict[str, Any]

CHECKPOINTS = "/checkpoints"
CERTIFICATES = "/etc/tfmini"
ANY_TASK = "task.tfmini.internal"
USER = 10001  # as in the Dockerfile

_NAME = re.compile(r"[a-z]([a-z0-9-]{0,48}[a-z0-9])?")  # leaves room for a pod's index and suffix
_QUANTITY = re.compile(r"\d+(\.\d+)?([KMGTP]i|[kMGTP])?")
_TLS = {
    "TFMINI_TLS_CA": f"{CERTIFICATES}/ca.pem",
    "TFMINI_TLS_CERT": f"{CERTIFICATES}/task.pem",
    "TFMINI_TLS_KEY": f"{CERTIFICATES}/task.key",
    "TFMINI_TLS_NAME": ANY_TASK,
}
_EVICTED = {"type": "DisruptionTarget", "status": "True"}  # which uses up no restart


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

    def object(self, version: str, kind: str, **fields: object) -> Object:
        metadata = {"name": self.name, "labels": self.labels}
        return {"apiVersion": version, "kind": kind, "metadata": metadata, **fields}


def manifests(job: Job, deployment: Deployment) -> Object:
    """What `kubectl create -f -` takes. It holds a new token."""
    token = base64.b64encode(new_secret().encode()).decode()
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
        "backoffLimitPerIndex": job.max_restarts,
        "maxFailedIndexes": 0,
        "successPolicy": {"rules": [{"succeededIndexes": _interval(job.ps, tasks - 1)}]},
        "podReplacementPolicy": "Failed",  # never two pods with one name
        "podFailurePolicy": {"rules": [{"action": "Ignore", "onPodConditions": [_EVICTED]}]},
        "template": {"metadata": {"labels": deployment.labels}, "spec": _pod(job, deployment)},
    }
    items = [
        # Immutable, or applying the output again would give restarted pods another token.
        deployment.object("v1", "Secret", immutable=True, data={"token": token}),
        deployment.object("v1", "PersistentVolumeClaim", spec=claim),
        deployment.object("v1", "Service", spec=service),
        deployment.object("batch/v1", "Job", spec=pods),
    ]
    return {"apiVersion": "v1", "kind": "List", "items": items}


def _interval(first: int, last: int) -> str:
    return str(first) if first == last else f"{first}-{last}"


def _pod(job: Job, deployment: Deployment) -> Object:
    volumes: list[Object] = [
        {"name": "checkpoints", "persistentVolumeClaim": {"claimName": deployment.name}}
    ]
    container = _container(job, deployment)
    if deployment.tls_secret:
        secret = {"secretName": deployment.tls_secret, "defaultMode": 0o440}
        volumes.append({"name": "tls", "secret": secret})
        container["volumeMounts"].append({"name": "tls", "mountPath": CERTIFICATES})
        container["env"] += [{"name": name, "value": value} for name, value in _TLS.items()]
    return {
        "subdomain": deployment.name,
        "restartPolicy": "Never",
        "automountServiceAccountToken": False,
        "securityContext": {
            "runAsNonRoot": True,
            "runAsUser": USER,
            "fsGroup": USER,
            "seccompProfile": {"type": "RuntimeDefault"},
        },
        "containers": [container],
        "volumes": volumes,
    }


def _container(job: Job, deployment: Deployment) -> Object:
    name, port = deployment.name, deployment.port
    hosts = {task: Address(f"{name}-{n}.{name}", port) for n, task in enumerate(job.tasks)}
    cpus = job.cpus or 1
    flags = ["--in-pod", f"--cpus={cpus:g}"]
    ports = [{"name": "grpc", "containerPort": port}]
    if job.classic_flags:
        flags.append("--classic-flags")
    if job.json_logs:
        flags.append("--log-format=json")
    if job.metrics is not None:
        flags.append(f"--metrics={job.metrics}")
        ports.append({"name": "metrics", "containerPort": job.metrics.port})
    probe: Object = {"periodSeconds": 10, "timeoutSeconds": 10}
    if deployment.tls_secret:  # which Kubernetes' own gRPC probe does not speak
        probe["exec"] = {"command": ["sh", "-c", f"tfmini health `hostname`:{port}"]}
    else:
        probe["grpc"] = {"port": port}
    return {
        "name": "task",
        "image": deployment.image,
        "command": ["tfmini", "launch", *flags],
        # Kubernetes would replace $(NAME), and turns $$ back into $.
        "args": [word.replace("$", "$$") for word in (job.script, *job.arguments)],
        "env": [
            {"name": "TF_CONFIG", "value": json.dumps({"cluster": cluster_of(hosts).as_dict()})},
            {"name": "TFMINI_TOKEN", "valueFrom": {"secretKeyRef": {"name": name, "key": "token"}}},
        ],
        "ports": ports,
        "resources": {
            "requests": {"cpu": f"{round(cpus * 1000)}m", "memory": deployment.memory},
            "limits": {"memory": deployment.memory},
        },
        "startupProbe": {**probe, "failureThreshold": 180},  # a script may load its data first
        "readinessProbe": probe,
        "livenessProbe": {**probe, "failureThreshold": 12},
        "securityContext": {"allowPrivilegeEscalation": False, "capabilities": {"drop": ["ALL"]}},
        "volumeMounts": [{"name": "checkpoints", "mountPath": CHECKPOINTS}],
    }
