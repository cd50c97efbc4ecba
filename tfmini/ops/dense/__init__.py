"""Ops on dense tensors. `array` lists those that move elements, and `math` those that compute.

The two are one subject, since the gradients of each are built of the ops of the other.
"""

from tfmini.ops.dense import operators as operators
