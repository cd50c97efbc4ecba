"""File patterns, such as `data/part-[^0]*`."""

import ctypes
import os
import re

from tfmini_core.formats.files import names_in
from tfmini_core.formats.paths import StrPath, locate

_WILDCARD = re.compile(r"[*?[\\]")
# TensorFlow's patterns are the C library's. Python's fnmatch has no escapes, `[^a]` or classes.
_fnmatch = ctypes.CDLL(None).fnmatch


def matching_paths(pattern: StrPath | bytes) -> list[str]:
    """The paths that match, sorted. A wildcard matches a leading dot, and never a slash."""
    url_prefix, pattern = locate(pattern)
    wildcard = _WILDCARD.search(pattern)
    if wildcard is None or "\0" in pattern:
        return [url_prefix + pattern] if os.path.exists(pattern) else []
    start = pattern.rfind("/", 0, wildcard.start()) + 1
    found = [pattern[:start] or "./"]
    for part in os.fsencode(pattern[start:]).rstrip(b"/").split(b"/"):
        found = [
            os.path.join(folder, name)
            for folder in found
            if os.path.isdir(folder) and os.access(folder, os.R_OK)
            for name in names_in(folder)
            if _fnmatch(part, os.fsencode(name), 0) == 0
        ]
    return sorted(url_prefix + path for path in found)
