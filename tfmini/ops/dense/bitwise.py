"""Operations on the bits of integers."""

from tfmini.framework.gradient_rules import no_gradient
from tfmini.ops.dense.factories import binary, unary

__all__ = ["bitwise_and", "bitwise_or", "bitwise_xor", "invert", "left_shift", "right_shift"]

bitwise_and = binary("bitwise_and", "BitwiseAnd", "The bits that are set in both.")
bitwise_or = binary("bitwise_or", "BitwiseOr", "The bits that are set in either.")
bitwise_xor = binary("bitwise_xor", "BitwiseXor", "The bits that are set in exactly one.")
left_shift = binary("left_shift", "LeftShift", "`x << y`.")
right_shift = binary("right_shift", "RightShift", "`x >> y`, which keeps a signed integer's sign.")
invert = unary("invert", "Invert", "Every bit flipped.")

no_gradient("BitwiseAnd", "BitwiseOr", "BitwiseXor", "LeftShift", "RightShift", "Invert")
