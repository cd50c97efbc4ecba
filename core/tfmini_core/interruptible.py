"""A Condition and a Future that the main thread can share with others in spite of Ctrl-C.

`threading.Condition` takes its lock in Python code, so a KeyboardInterrupt can come after the lock
is taken and before the `with` block protects it. The next thread to want it then waits for ever,
and if that is a link's reader, so does every later step.
"""

import threading
from concurrent.futures import Future
from operator import attrgetter
from typing import TypeVar

T = TypeVar("T")


class Condition(threading.Condition):
    # These hand `with` the lock's own methods, and run no Python code on the way.
    __enter__ = property(attrgetter("_lock.__enter__"))
    __exit__ = property(attrgetter("_lock.__exit__"))


class Promise(Future[T]):
    def __init__(self) -> None:
        super().__init__()
        self._condition.__class__ = Condition
