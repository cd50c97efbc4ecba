"""The paths that programs give, which may be `file://` URLs."""

import os
import re
from typing import NamedTuple

from tfmini_core import errors

StrPath = str | os.PathLike[str]

# `gs:/a` counts as a URL too, as pathlib makes that of `gs://a`. A drive letter, `C:/a`, does not.
_URL = re.compile(r"(?P<scheme>[^/]+(?=://)|[A-Za-z][\w+.-]+(?=:/)):(//(?P<host>[^/]*))?")


class Location(NamedTuple):
    url_prefix: str  # "file://" or so, or empty. As in TensorFlow, paths that we return keep it.
    path: str


def is_url(path: str) -> bool:
    return _URL.match(path) is not None


def locate(path: StrPath | bytes) -> Location:
    """Splits a path or a `file://` URL, and refuses any other URL."""
    text = os.fsdecode(path)
    url = _URL.match(text)
    if url is None:
        return Location("", text)
    if url["scheme"] != "file":
        raise errors.UnimplementedError.of(
            f"'{text}' is not a local path, and tfmini has no {url['scheme']}:// file system",
            fix="use a local or mounted folder; if this is one, put './' before its name",
        )
    local = text[url.end() :]
    if not local or url["host"] not in (None, "", "localhost", os.uname().nodename):
        raise errors.InvalidArgumentError.of(
            f"'{text}' names no path on this host",
            fix="put an absolute path after 'file://', as in 'file:///data/run'",
        )
    return Location(url[0], local)


def local_path(path: StrPath | bytes) -> str:
    """The name by which the system knows `path`. Call it before `os.path`, which mangles URLs."""
    return locate(path).path
