"""Ops on dense tensors. `array` gathers those that move elements, and `math` those that compute.

Their modules import each other, since the gradients of each kind are built of the other's ops.
"""

from tfmini.ops.dense import operators as operators
