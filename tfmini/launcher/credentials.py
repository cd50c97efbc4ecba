"""The secret that a job's tasks share. It travels in their environment, and nowhere else."""

from __future__ import annotations

import os
import secrets
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

from tfmini_core.addresses import Address


class Credentials(NamedTuple):
    settings: dict[str, str]  # for each task's environment
    file: str | None = None  # where the user can read a token that the launcher made

    def status_command(self, address: Address) -> str:
        prefix = f"TFMINI_TOKEN_FILE={self.file} " if self.file else ""
        return f"{prefix}tfmini status {address}"


def user_has_token() -> bool:
    return bool(os.environ.get("TFMINI_TOKEN") or os.environ.get("TFMINI_TOKEN_FILE"))


def new_token() -> str:
    return secrets.token_urlsafe(32)


@contextmanager
def job_credentials() -> Iterator[Credentials]:
    """The user's token, which the tasks inherit, or else a new one for this job alone."""
    if user_has_token():
        yield Credentials({})
        return
    token = new_token()
    with tempfile.NamedTemporaryFile("w", prefix="tfmini-token-") as file:  # for its owner alone
        file.write(token)
        file.flush()
        yield Credentials({"TFMINI_TOKEN": token}, file.name)
