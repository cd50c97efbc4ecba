"""`tf.debugging`: assertions, and checks for NaN and infinity."""

from tfmini.ops.debugging import asserts
from tfmini.ops.debugging.asserts import *
from tfmini.ops.debugging.checks import Assert, check_numerics
from tfmini.ops.debugging.checks import verify_tensor_all_finite as assert_all_finite
from tfmini.ops.math import is_finite, is_inf, is_nan

__all__ = ["Assert", "assert_all_finite", "check_numerics", "is_finite", "is_inf", "is_nan"]
__all__ += asserts.__all__
