"""`tensorflow.python`, the inner paths: `from tfmini.python.ops import array_ops` works too."""

import sys
from typing import Any

from tfmini.python.views import Importer, View

_view = View(__name__, "python", ["tfmini"])
# Last, so that this package's own modules are found first.
sys.meta_path.append(Importer(__name__, _view))


def __getattr__(name: str) -> Any:
    return getattr(_view, name)
