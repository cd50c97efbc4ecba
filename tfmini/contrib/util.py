"""`tf.contrib.util`."""

from tfmini import get_static_value as constant_value
from tfmini import make_ndarray, make_tensor_proto

__all__ = ["constant_value", "make_ndarray", "make_tensor_proto"]
