"""Makes `import tensorflow` give tfmini, in this process and in those that it starts."""

from __future__ import annotations

import importlib
import os
import sys
from pathlib import Path

from tfmini.api.namespaces import Importer
from tfmini.legacy import bridges, old_orders
from tfmini.legacy.python.views import View

VERSION = "1.15.5"  # scripts parse it as integers, and choose their code by it
_CHILD_PATH = str(Path(__file__).with_name("child_path"))


def new_alias() -> View:
    """The module that stands for `tensorflow`."""
    alias = View("tensorflow", "", ["tfmini"])
    version = View("tensorflow.version", "version", [])
    vars(version).update(VERSION=VERSION)
    vars(alias).update(__version__=VERSION, VERSION=VERSION, version=version)
    vars(alias).update(__file__=sys.modules["tfmini"].__file__)
    for name in old_orders.NAMES:
        setattr(alias.nn, name, old_orders.in_either_order(getattr(alias.nn, name)))
    vars(alias.nn).update(rnn=alias.nn.static_rnn)  # its first name
    return alias


def install() -> None:
    """Installs the alias and the bridges. Only this process and its children are changed."""
    present = sys.modules.get("tensorflow")
    if isinstance(present, View):
        return
    if present is not None:
        raise RuntimeError("TensorFlow is already imported here, so tfmini cannot take its place")
    sys.meta_path.insert(0, Importer("tensorflow", new_alias()))
    importlib.import_module("tensorflow")
    bridges.install()
    sys.path.insert(1, _CHILD_PATH)  # `multiprocessing` gives its children this list instead
    inherited = os.environ.get("PYTHONPATH", "")
    if not inherited.startswith(_CHILD_PATH):
        os.environ["PYTHONPATH"] = _CHILD_PATH + (os.pathsep + inherited if inherited else "")
