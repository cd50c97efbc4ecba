"""The Python functions that this process's graphs may call.

The wire carries only a token, and a token means something only in the process that made it.
"""

import itertools
import os
import weakref
from collections.abc import Callable
from typing import Any

from tfmini_core.errors import InvalidArgumentError

_PROCESS = os.urandom(16).hex()  # unguessable, so that no other client can call our functions
_serials = itertools.count()


class Callback:
    """Registered for as long as someone, usually its graph, keeps it."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self.function = function
        self.token = f"pyfunc_{_PROCESS}_{next(_serials)}"
        _REGISTERED[self.token] = self


_REGISTERED: weakref.WeakValueDictionary[str, Callback] = weakref.WeakValueDictionary()


def find_callback(token: str) -> Callable[..., Any]:
    callback = _REGISTERED.get(token)
    if callback is None:
        raise InvalidArgumentError.of(
            "a py_func or a generator runs only in the process that defined it, not in this one",
            "start a tf.train.Server in that process, and place the op on that task",
        )
    return callback.function
