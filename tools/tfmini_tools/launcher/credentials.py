"""What a job's tasks prove themselves with: the user's own, or else what the launcher makes.

A bundle is a set of files by name. It holds only what the launcher has made, and the tasks take
the rest from the user's settings.
"""

from __future__ import annotations

import os
import shlex
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import TypeAlias

from tfmini_core.cluster.addresses import Address
from tfmini_core.cluster.credentials import ANY_TASK, Credentials, new_personal_token
from tfmini_tools.launcher.job import Job

Bundle: TypeAlias = Mapping[str, bytes]

TOKEN = "token"
TASK_FILES = ("ca.pem", "task.pem", "task.key")
DAYS = 3650  # they serve one job, and must not expire under it


def new_token() -> dict[str, bytes]:
    return {TOKEN: new_personal_token().encode()}


def new_certificates(job: Job, secret: str | None = None) -> dict[str, bytes]:
    """None where the network is trusted. All sets that are made from one `secret` go together."""
    if job.trusted_network:
        return {}
    from tfmini_tools.launcher.certificates import make_set

    return make_set((), DAYS, secret)


def own_credentials(job: Job) -> Credentials:
    """The user's."""
    given = Credentials.from_environment()
    if given.tls is not None and job.trusted_network:
        raise ValueError("--trusted-network turns TLS off, but TFMINI_TLS_CA is set; drop one")
    return given


def what_is_missing(job: Job) -> Bundle:
    """What the user's credentials lack for a job that crosses a network."""
    given = own_credentials(job)
    return ({} if given.token else new_token()) | ({} if given.tls else new_certificates(job))


def tls_settings(folder: str | Path, role: str = "task") -> dict[str, str]:
    return {
        "TFMINI_TLS_CA": f"{folder}/ca.pem",
        "TFMINI_TLS_CERT": f"{folder}/{role}.pem",
        "TFMINI_TLS_KEY": f"{folder}/{role}.key",
        "TFMINI_TLS_NAME": ANY_TASK,
    }


def write(bundle: Bundle, folder: Path) -> None:
    """None but the owner can read a key or a token."""
    for name, data in bundle.items():
        mode = 0o644 if name.endswith(".pem") else 0o600
        with open(os.open(folder / name, os.O_WRONLY | os.O_CREAT | os.O_EXCL, mode), "wb") as file:
            file.write(data)


@contextmanager
def stored(bundle: Bundle) -> Iterator[Path]:
    """A private folder on this machine, which holds the bundle."""
    with tempfile.TemporaryDirectory(prefix="tfmini-job-") as folder:
        write(bundle, Path(folder))
        yield Path(folder)


def token_settings(folder: Path) -> dict[str, str]:
    """The token by value, since a file of the user's may not be on the task's machine."""
    made = folder / TOKEN
    token = made.read_text() if made.exists() else Credentials.from_environment().token
    return {"TFMINI_TOKEN": token, "TFMINI_TOKEN_FILE": ""}


def task_settings(folder: Path) -> dict[str, str]:
    """For a task on a machine that has the bundle in `folder`."""
    return token_settings(folder) | (tls_settings(folder) if _has_certificates(folder) else {})


def status_command(folder: Path, address: Address) -> str:
    """For a shell that has the user's own settings."""
    settings = tls_settings(folder, "client") if _has_certificates(folder) else {}
    if (folder / TOKEN).exists():
        settings["TFMINI_TOKEN_FILE"] = str(folder / TOKEN)
    prefix = "".join(f"{name}={shlex.quote(value)} " for name, value in settings.items())
    return f"{prefix}tfmini status {address}"


def _has_certificates(folder: Path) -> bool:
    return (folder / "ca.pem").exists()
