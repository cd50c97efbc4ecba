"""The credentials of a job's tasks: the user's own, or else ones that the launcher makes.

`CredentialFiles` maps file names to contents. It holds only what the launcher has made, and the
tasks take the rest from the user's settings.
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
from tfmini_tools.launcher.job import TrainingJob

CredentialFiles: TypeAlias = Mapping[str, bytes]

TOKEN = "token"
TASK_FILES = ("ca.pem", "task.pem", "task.key")
DAYS = 3650  # they serve one job, and must not expire under it


def new_token() -> dict[str, bytes]:
    return {TOKEN: new_personal_token().encode()}


def new_certificates(job: TrainingJob, secret: str | None = None) -> dict[str, bytes]:
    """Empty on a trusted network. All sets that are made from one `secret` trust each other."""
    if job.trusted_network:
        return {}
    from tfmini_tools.launcher.certificates import make_set

    return make_set((), DAYS, secret)


def own_credentials(job: TrainingJob) -> Credentials:
    """Those that the user has set in the environment."""
    given = Credentials.from_environment()
    if given.tls is not None and job.trusted_network:
        raise ValueError("--trusted-network turns TLS off, but TFMINI_TLS_CA is set; drop one")
    return given


def make_missing(job: TrainingJob) -> CredentialFiles:
    """Makes a token and certificates, except where the user has set their own."""
    given = own_credentials(job)
    return ({} if given.token else new_token()) | ({} if given.tls else new_certificates(job))


def tls_settings(folder: str | Path, role: str = "task") -> dict[str, str]:
    return {
        "TFMINI_TLS_CA": f"{folder}/ca.pem",
        "TFMINI_TLS_CERT": f"{folder}/{role}.pem",
        "TFMINI_TLS_KEY": f"{folder}/{role}.key",
        "TFMINI_TLS_NAME": ANY_TASK,
    }


def write(files: CredentialFiles, folder: Path) -> None:
    """None but the owner can read a key or a token."""
    for name, data in files.items():
        mode = 0o644 if name.endswith(".pem") else 0o600
        with open(os.open(folder / name, os.O_WRONLY | os.O_CREAT | os.O_EXCL, mode), "wb") as file:
            file.write(data)


@contextmanager
def stored(files: CredentialFiles) -> Iterator[Path]:
    """A private folder on this machine, which holds the files."""
    with tempfile.TemporaryDirectory(prefix="tfmini-job-") as folder:
        write(files, Path(folder))
        yield Path(folder)


def token_settings(folder: Path) -> dict[str, str]:
    """The token by value, since a file of the user's may not be on the task's machine."""
    made = folder / TOKEN
    token = made.read_text() if made.exists() else Credentials.from_environment().token
    return {"TFMINI_TOKEN": token, "TFMINI_TOKEN_FILE": ""}


def task_settings(folder: Path) -> dict[str, str]:
    """For a task on a machine that has the files in `folder`."""
    return token_settings(folder) | (tls_settings(folder) if _has_certificates(folder) else {})


def status_command(folder: Path, address: Address) -> str:
    """A `tfmini status` command line, with the settings for what the launcher has made."""
    settings = tls_settings(folder, "client") if _has_certificates(folder) else {}
    if (folder / TOKEN).exists():
        settings["TFMINI_TOKEN_FILE"] = str(folder / TOKEN)
    prefix = "".join(f"{name}={shlex.quote(value)} " for name, value in settings.items())
    return f"{prefix}tfmini status {address}"


def _has_certificates(folder: Path) -> bool:
    return (folder / "ca.pem").exists()
