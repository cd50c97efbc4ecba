"""The secret that a job's tasks share. They get it in their environment, and nowhere else."""

from __future__ import annotations

import secrets
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

from tfmini_core.addresses import Address
from tfmini_core.credentials import Credentials


@dataclass(frozen=True)
class JobToken:
    secret: str = field(repr=False)
    file: str | None = None  # where the user can read one that the launcher made

    @property
    def settings(self) -> dict[str, str]:
        # A file of the user's may not be on the task's machine.
        return {"TFMINI_TOKEN": self.secret, "TFMINI_TOKEN_FILE": ""}

    def status_command(self, address: Address) -> str:
        prefix = f"TFMINI_TOKEN_FILE={self.file} " if self.file else ""
        return f"{prefix}tfmini status {address}"


def new_secret() -> str:
    return secrets.token_urlsafe(32)


@contextmanager
def job_token() -> Iterator[JobToken]:
    """The user's token, or else a new one for this job alone."""
    if given := Credentials.from_environment().token:
        yield JobToken(given)
        return
    secret = new_secret()
    with tempfile.NamedTemporaryFile("w", prefix="tfmini-token-") as file:  # for its owner alone
        file.write(secret)
        file.flush()
        yield JobToken(secret, file.name)
