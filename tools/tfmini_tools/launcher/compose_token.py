"""Compose's first container: makes the cluster's token, and hands it to the tasks and their user.

    python -m tfmini_tools.launcher.compose_token TASKS_FILE HOME PORT

It starts as root only to write each copy as the user who is to read it.
"""

from __future__ import annotations

import os
import secrets
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from tfmini_core.cluster.credentials import Credentials, compose_token_file
from tfmini_core.errors import OpError


def hand_out(tasks_file: Path, home: Path, port: int) -> None:
    with _as_owner_of(tasks_file.parent):
        # Each `up` runs this again, while tasks that have read the token may be running.
        earlier = tasks_file.read_text() if tasks_file.exists() else ""
        token = Credentials.from_environment().token or earlier or secrets.token_urlsafe(32)
        _write_secret(tasks_file, token)
    with _as_owner_of(home):
        _write_secret(compose_token_file(home, port), token)


@contextmanager
def _as_owner_of(folder: Path) -> Iterator[None]:
    uid, gid, owner = os.geteuid(), os.getegid(), folder.stat()
    os.setegid(owner.st_gid)
    os.seteuid(owner.st_uid)
    try:
        yield
    finally:
        os.seteuid(uid)
        os.setegid(gid)


def _write_secret(path: Path, secret: str) -> None:
    """Through a new file of mode 600, so that an old one's mode does not carry over."""
    path.parent.mkdir(mode=0o700, exist_ok=True)
    with tempfile.NamedTemporaryFile("w", dir=path.parent, delete=False) as draft:
        draft.write(secret)
    os.replace(draft.name, path)


if __name__ == "__main__":
    tasks_file, home, port = sys.argv[1:]
    try:
        hand_out(Path(tasks_file), Path(home), int(port))
    except OpError as error:
        sys.exit(error.message)
    except OSError as error:
        sys.exit(f"cannot store the token: {error}. Set HOME to a folder that you own.")
