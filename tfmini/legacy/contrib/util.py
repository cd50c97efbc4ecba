"""`tf.contrib.util`."""

from tfmini.api import get_static_value as constant_value
from tfmini.api import make_ndarray, make_tensor_proto

__all__ = ["constant_value", "make_ndarray", "make_tensor_proto"]
