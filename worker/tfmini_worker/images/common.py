"""What the formats share: the optional libraries, and a limit on what a header may ask for."""

import importlib
import math
from typing import Any

from tfmini_core.errors import FailedPreconditionError

_MAX_PIXELS = 1 << 29  # TensorFlow's


def library(module: str) -> Any:
    """A module from the `image` extra."""
    try:
        return importlib.import_module(module)
    except ImportError:
        raise FailedPreconditionError.of(
            f"this image needs the module {module}, which the task that runs this op does not have",
            'run pip install ".[image]" in a clone of tfmini',
        ) from None


def check_size(*sizes: int) -> None:
    if min(sizes) < 1 or math.prod(sizes) >= _MAX_PIXELS:
        raise ValueError(f"it would have {' x '.join(map(str, sizes))} pixels")
