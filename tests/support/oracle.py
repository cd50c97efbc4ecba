"""Real TensorFlow in its 1.x mode, which the tests ask for the right answers."""

import functools
import importlib
import os

import pytest


def require(module):
    """Imports a test dependency. Its absence skips the test, but fails it in CI."""
    if os.environ.get("CI"):
        return importlib.import_module(module)
    return pytest.importorskip(module)


@functools.cache
def tensorflow():
    os.environ.update(TF_USE_LEGACY_KERAS="1", TF_CPP_MIN_LOG_LEVEL="3", TF_ENABLE_ONEDNN_OPTS="0")
    tf = require("tensorflow").compat.v1
    tf.logging.set_verbosity(tf.logging.ERROR)
    tf.disable_v2_behavior()
    return tf
