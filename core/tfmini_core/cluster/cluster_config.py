"""Reads cluster files and `TF_CONFIG` as people type them, or says what is wrong with them.

Both are JSON5: either `{"cluster": JOBS, "task": {"type": ..., "index": ...}}`, or JOBS alone.
A TFJob with dynamic workers tells each task of only some of the others. Up to version 1.5,
Kubeflow's operator puts such a cluster under the key "sparseCluster".
"""

from __future__ import annotations

import json
import os
import re
from collections.abc import Iterable
from pathlib import Path
from typing import Any, NamedTuple

from tfmini_core.cluster.spec import ClusterSpec, Resolver

# A dict that is pasted from Python is JSON5 but for these words and its whole-number keys.
_FROM_PYTHON = {"None": "null", "True": "true", "False": "false", "(": "[", ")": "]"}
_TOKEN = re.compile(
    r"""[bru]?(?P<string>"(?:\\.|[^"\\\n])*"|'(?:\\.|[^'\\\n])*')"""
    r"|(?P<comment>(?:#|//)[^\r\n]*)|(?P<index>\d+(?=\s*:))|\w+|[()]"
)


class ClusterConfig(NamedTuple):
    """A cluster, and this process's place in it where that is given."""

    cluster: ClusterSpec
    job: str | None = None
    task_index: int | None = None


def from_environment() -> ClusterConfig | None:
    """What `TF_CONFIG` says, if it is set."""
    text = os.environ.get("TF_CONFIG", "").strip()
    return parse(text, "TF_CONFIG") if text not in ("", "{}") else None


def from_file(path: str | os.PathLike[str]) -> ClusterConfig:
    try:
        data = Path(path).read_bytes()
        text = data.decode(json.detect_encoding(data))  # Windows tools write BOMs, and UTF-16
    except OSError as error:
        raise ValueError(f"cannot read the cluster file {path}: {error.strerror}") from None
    except UnicodeDecodeError:
        raise ValueError(f"the cluster file {path} is not text; save it as UTF-8") from None
    return parse(text, f"the cluster file {path}")


def parse(text: str, source: str) -> ClusterConfig:
    """`source` says where the text came from, for errors."""
    try:
        document = load(text)
        if "cluster" not in document and "task" not in document:
            return ClusterConfig(_cluster(document))
        job, index = _task(document.get("task", {}))
        jobs = document.get("cluster", document.get("sparseCluster"))
        if isinstance(jobs, dict) and isinstance(jobs.get("worker"), dict):
            jobs = _from_dynamic_tfjob(jobs, job, index)
            if not jobs and job == "evaluator":  # an evaluator runs no server
                return ClusterConfig(ClusterSpec({}), job, index)
        return ClusterConfig(_cluster(jobs), job, index)
    except (ValueError, TypeError) as error:
        raise ValueError(f"cannot use {source}: {error}") from None


def load(text: str) -> dict[str, Any]:
    """The document, with nothing in it checked."""
    import json5

    text = _TOKEN.sub(_as_json5, text).rstrip()
    if not text:
        raise ValueError('it is empty; write {"worker": ["localhost:2222"]}')
    try:
        document = json5.loads(text, object_pairs_hook=_without_repeats)
    except RecursionError:
        raise ValueError("it is nested too deeply") from None
    except ValueError as error:  # json5 calls the text "<string>", as if that were a file's name
        raise ValueError(str(error).replace("<string>:", "it is not JSON: line ")) from None
    if not isinstance(document, dict):
        raise ValueError('it must be an object, like {"worker": ["localhost:2222"]}')
    return document


def split_addresses(text: str) -> list[str]:
    """The addresses of a flag such as `--worker-hosts a:1,b:1`."""
    return [address.strip() for address in text.split(",") if address.strip()]


def _as_json5(token: re.Match[str]) -> str:
    if token["comment"]:
        return ""
    if token["index"]:
        return f'"{token[0]}"'
    return token["string"] or _FROM_PYTHON.get(token[0], token[0])


def _without_repeats(pairs: Iterable[tuple[str, Any]]) -> dict[str, Any]:
    found: dict[str, Any] = {}
    for key, value in pairs:
        name = key.strip()
        if name in found:
            raise ValueError(f"it gives {name!r} twice")
        found[name] = value
    return found


def _from_dynamic_tfjob(jobs: dict[str, Any], job: str | None, index: int | None) -> dict[str, Any]:
    """Drops the jobs that TFJob lists empty, and renumbers a ps that it lists alone as task 0."""
    jobs = {name: tasks for name, tasks in jobs.items() if tasks}
    match jobs:
        case {"ps": [address], **others} if job == "ps" and index and not others:
            return {"ps": {index: address}}
    return jobs


def _cluster(jobs: object) -> ClusterSpec:
    if not isinstance(jobs, dict) or not jobs:
        raise ValueError('it lists no job; write {"cluster": {"worker": ["localhost:2222"]}}')
    cluster = ClusterSpec({job: _trimmed(tasks) for job, tasks in jobs.items()})
    Resolver(cluster)  # which checks the names and addresses
    return cluster


def _trimmed(tasks: Any) -> Any:
    def trim(address: object) -> object:
        return address.strip() if isinstance(address, str) else address

    if isinstance(tasks, str):
        return split_addresses(tasks)
    if isinstance(tasks, dict):
        return {index: trim(address) for index, address in tasks.items()}
    return [trim(address) for address in tasks] if isinstance(tasks, list) else tasks


def _task(task: object) -> tuple[str | None, int | None]:
    if not isinstance(task, dict):
        raise ValueError(f'"task" is {task!r}; write it like {{"type": "worker", "index": 0}}')
    job, index = task.get("type"), task.get("index")
    if job is not None and not isinstance(job, str):
        raise ValueError(f"the task's type is {job!r}; give the name of a job")
    if isinstance(index, float) and index.is_integer():  # as some tools write every number
        index = int(index)
    if index is not None and not str(index).strip().isdecimal():
        raise ValueError(f"the task's index is {index!r}; give a whole number, from 0")
    return job and job.strip(), None if index is None else int(index)
