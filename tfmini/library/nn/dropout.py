"""Dropout."""

import numbers

from tfmini.framework.build import TensorLike, convert_to_tensor, is_tensor, op_scope
from tfmini.framework.tensor import Tensor
from tfmini.ops.dense import array, math
from tfmini.ops.dense.random import get_seed, random_uniform
from tfmini_core import shapes

__all__ = ["dropout"]


def dropout(
    x: TensorLike,
    keep_prob: TensorLike = None,
    noise_shape: TensorLike = None,
    seed: int | None = None,
    name: str | None = None,
    rate: TensorLike = None,
) -> Tensor:
    """Zeroes each element with probability `rate`, or `1 - keep_prob`, and scales up the rest.

    Elements are dropped together along the axes where `noise_shape` is 1.
    """
    if (keep_prob is None) == (rate is None):
        raise ValueError("dropout needs exactly one of rate and keep_prob")
    rate = 1.0 - keep_prob if rate is None else rate
    with op_scope(name, "dropout", [x]):
        tensor = convert_to_tensor(x, name="x")
        if not tensor.dtype.is_floating:
            raise ValueError(f"dropout needs floats, but was given {tensor!r}; use tf.cast")
        if is_tensor(rate):
            rate = convert_to_tensor(rate, tensor.dtype)
            shapes.with_rank(rate.static_shape, 0, "the shape of rate or keep_prob")
            scaled = tensor / (1 - rate)
        elif not (isinstance(rate, numbers.Real) and 0 <= float(rate) < 1):
            given = f"rate is {rate!r}" if keep_prob is None else f"keep_prob is {keep_prob!r}"
            raise ValueError(f"rate must be in [0, 1) and keep_prob in (0, 1], but {given}")
        elif rate == 0:
            # Draws an op seed anyway, so that later ops' seeds do not depend on the rate.
            get_seed(seed)
            return tensor
        else:
            scaled = tensor * (1 / (1 - float(rate)))
        noise = random_uniform(
            _noise_shape(tensor, noise_shape), seed=seed, dtype=tensor.dtype.base_dtype
        )
        result = math.where_v2(noise >= rate, scaled, 0)
        result.set_shape(tensor.shape)
        return result


def _noise_shape(x: Tensor, given: TensorLike) -> TensorLike:
    """A size of None is that of `x`."""
    if given is None:
        return array.shape(x)
    if is_tensor(given):
        return given
    sizes = [getattr(size, "value", size) if not is_tensor(size) else size for size in given]
    return [array.shape(x)[axis] if size is None else size for axis, size in enumerate(sizes)]
