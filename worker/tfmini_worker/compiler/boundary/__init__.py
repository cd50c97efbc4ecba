"""What crosses between Python and compiled code, and how one call is told from another."""

from collections.abc import Callable
from typing import Any, TypeAlias

Finish: TypeAlias = Callable[[list[Any]], list[Any]]  # what the caller does to a run's results
