"""Tells a running task of other tasks' addresses: changed ones, and those that its spec omits.

The launcher keeps the cluster's addresses in a file on the task's own machine, and names it in
`TFMINI_ADDRESS_FILE`. Nothing that arrives over the task's port can change where it dials.
"""

from __future__ import annotations

import json
import logging
import os
import threading
from pathlib import Path

from tfmini_core.cluster import cluster_config
from tfmini_core.cluster.spec import ClusterSpec, Resolver

VARIABLE = "TFMINI_ADDRESS_FILE"
POLL_SECONDS = 0.2

_log = logging.getLogger("tfmini")


def announce(path: Path, cluster: ClusterSpec) -> None:
    """The launcher's side. A task sees the old file or the new one, and never half of either."""
    draft = path.with_suffix(".new")
    draft.write_text(json.dumps(cluster.as_dict()))
    draft.replace(path)


def follow(resolver: Resolver, stopped: threading.Event) -> None:
    """The task's side: keeps `resolver` up to date until `stopped` is set."""
    if name := os.environ.get(VARIABLE):
        path = Path(name)
        arguments = (path, resolver, stopped, _refresh(path, resolver, None))
        threading.Thread(
            target=_watch, args=arguments, name="tfmini-addresses", daemon=True
        ).start()


def _watch(path: Path, resolver: Resolver, stopped: threading.Event, seen: str | None) -> None:
    while not stopped.wait(POLL_SECONDS):
        seen = _refresh(path, resolver, seen)


def _refresh(path: Path, resolver: Resolver, seen: str | None) -> str | None:
    """Returns the file's text."""
    try:
        text = path.read_text()
    except OSError:  # the launcher is tidying up, and about to stop this task
        return seen
    if text != seen:
        try:
            _apply(Resolver(cluster_config.parse(text, str(path)).cluster), resolver)
        except ValueError as error:
            _log.warning("The tasks' addresses stay as they were: %s", error)
    return text


def _apply(announced: Resolver, resolver: Resolver) -> None:
    listed = set(resolver.tasks())
    for task in announced.tasks():
        address = announced.address(task)
        if task not in listed:
            resolver.add_unlisted(task, address)
        elif address != resolver.address(task):
            _log.warning("%s has moved to %s", task, address)
            resolver.move(task, address)
