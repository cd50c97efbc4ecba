"""Initializers: objects that build a variable's first value, given its shape and dtype."""

from __future__ import annotations

import inspect
import math
from collections.abc import Sequence
from typing import Any, NamedTuple, Self

import numpy as np

from tfmini.framework.build import TensorLike, constant, is_tensor
from tfmini.framework.tensor import Tensor
from tfmini.framework.tensor_shape import TensorShape
from tfmini.ops.dense import array, random
from tfmini.ops.dense import math as math_ops
from tfmini.ops.linalg.decompositions import qr
from tfmini.ops.linalg.matrices import diag_part
from tfmini_core import dtypes
from tfmini_core.dtypes import DType, as_dtype

__all__ = [
    "constant_initializer",
    "glorot_normal_initializer",
    "glorot_uniform_initializer",
    "ones_initializer",
    "orthogonal_initializer",
    "random_normal_initializer",
    "random_uniform_initializer",
    "truncated_normal_initializer",
    "uniform_unit_scaling_initializer",
    "variance_scaling_initializer",
    "zeros_initializer",
]

TRUNCATED_STDDEV = 0.87962566103423978  # of a standard normal cut off at -2 and 2


class PartitionInfo(NamedTuple):
    """Tells the initializer of one part about the whole variable."""

    full_shape: Sequence[int]
    var_offset: Sequence[int]


class Initializer:
    """A subclass overrides `__call__`, or only `_build` if it calls this constructor."""

    def __init__(self, dtype: Any = dtypes.float32) -> None:
        self.dtype = as_dtype(dtype)

    def __call__(
        self, shape: Any, dtype: Any = None, partition_info: PartitionInfo | None = None
    ) -> Tensor:
        whole = shape if partition_info is None else partition_info.full_shape
        return self._build(shape, self.dtype if dtype is None else as_dtype(dtype), whole)

    def _build(self, shape: Any, dtype: DType, full_shape: Any) -> Tensor:
        raise NotImplementedError(f"{type(self).__name__} must define __call__")

    def get_config(self) -> dict[str, Any]:
        """The constructor's arguments, as plain values."""
        names = [name for name in inspect.signature(type(self)).parameters if name in vars(self)]
        values = {name: getattr(self, name) for name in names}
        return {key: each.name if isinstance(each, DType) else each for key, each in values.items()}

    @classmethod
    def from_config(cls, config: dict[str, Any]) -> Self:
        return cls(**config)


class Zeros(Initializer):
    """All zeros."""

    def _build(self, shape: Any, dtype: DType, full_shape: Any) -> Tensor:
        return array.zeros(shape, dtype)


class Ones(Initializer):
    """All ones."""

    def _build(self, shape: Any, dtype: DType, full_shape: Any) -> Tensor:
        return array.ones(shape, dtype)


class Constant(Initializer):
    """The given values, reshaped, with the last one filling what is left."""

    def __init__(
        self, value: Any = 0, dtype: Any = dtypes.float32, verify_shape: bool = False
    ) -> None:
        if is_tensor(value) or not (np.isscalar(value) or isinstance(value, Sequence | np.ndarray)):
            raise TypeError(
                f"constant_initializer takes a number, a list or an array, not {value!r}; "
                "a tensor can itself be the initializer"
            )
        super().__init__(dtype)
        self.value = value
        self.verify_shape = verify_shape

    def __call__(
        self, shape: Any, dtype: Any = None, partition_info: PartitionInfo | None = None
    ) -> Tensor:
        value = self.value
        if partition_info is not None and np.size(value) == math.prod(partition_info.full_shape):
            extents = zip(partition_info.var_offset, _sizes(shape), strict=True)
            block = tuple(slice(start, start + size) for start, size in extents)
            value = np.reshape(value, partition_info.full_shape)[block]
        return constant(value, dtype or self.dtype, shape, verify_shape=self.verify_shape)


class _Random(Initializer):
    def __init__(self, seed: int | None, dtype: Any) -> None:
        super().__init__(dtype)
        if not self.dtype.is_floating:
            raise ValueError(f"{type(self).__name__} needs a float dtype, not {self.dtype.name}")
        self.seed = seed


class RandomUniform(Initializer):
    """Uniform in [minval, maxval), by default [0, 1)."""

    def __init__(
        self,
        minval: TensorLike = 0,
        maxval: TensorLike = None,
        seed: int | None = None,
        dtype: Any = dtypes.float32,
    ) -> None:
        super().__init__(dtype)
        self.minval = minval
        self.maxval = maxval
        self.seed = seed

    def _build(self, shape: Any, dtype: DType, full_shape: Any) -> Tensor:
        return random.random_uniform(shape, self.minval, self.maxval, dtype, self.seed)


class RandomNormal(_Random):
    """Normally distributed."""

    def __init__(
        self,
        mean: TensorLike = 0.0,
        stddev: TensorLike = 1.0,
        seed: int | None = None,
        dtype: Any = dtypes.float32,
    ) -> None:
        super().__init__(seed, dtype)
        self.mean = mean
        self.stddev = stddev

    def _build(self, shape: Any, dtype: DType, full_shape: Any) -> Tensor:
        return random.random_normal(shape, self.mean, self.stddev, dtype, self.seed)


class TruncatedNormal(RandomNormal):
    """Normally distributed, but never more than two deviations from the mean."""

    def _build(self, shape: Any, dtype: DType, full_shape: Any) -> Tensor:
        return random.truncated_normal(shape, self.mean, self.stddev, dtype, self.seed)


class UniformUnitScaling(_Random):
    """Uniform, with the variance that keeps a linear layer's output at the scale of its input."""

    def __init__(
        self, factor: float = 1.0, seed: int | None = None, dtype: Any = dtypes.float32
    ) -> None:
        super().__init__(seed, dtype)
        self.factor = factor

    def _build(self, shape: Any, dtype: DType, full_shape: Any) -> Tensor:
        limit = math.sqrt(3 / max(1, math.prod(_sizes(full_shape)[:-1]))) * self.factor
        return random.random_uniform(shape, -limit, limit, dtype, self.seed)


class VarianceScaling(_Random):
    """Random, with variance `scale` over the number of a layer's inputs, outputs or their mean."""

    def __init__(
        self,
        scale: float = 1.0,
        mode: str = "fan_in",
        distribution: str = "truncated_normal",
        seed: int | None = None,
        dtype: Any = dtypes.float32,
    ) -> None:
        super().__init__(seed, dtype)
        self.scale = scale
        self.mode = mode
        self.distribution = distribution.lower()
        if scale <= 0:
            raise ValueError(f"scale must be positive, but is {scale}")
        if mode not in ("fan_in", "fan_out", "fan_avg"):
            raise ValueError(f"mode must be fan_in, fan_out or fan_avg, but is {mode!r}")
        choices = ("uniform", "normal", "truncated_normal", "untruncated_normal")
        if self.distribution not in choices:
            raise ValueError(f"distribution must be one of {choices}, but is {distribution!r}")

    def _build(self, shape: Any, dtype: DType, full_shape: Any) -> Tensor:
        sizes = _sizes(full_shape) or [1]
        *window, inputs, outputs = sizes if len(sizes) > 1 else sizes * 2
        fans = {"fan_in": inputs, "fan_out": outputs, "fan_avg": (inputs + outputs) / 2}
        variance = self.scale / max(1, fans[self.mode] * math.prod(window))
        if self.distribution == "uniform":
            limit = math.sqrt(3 * variance)
            return random.random_uniform(shape, -limit, limit, dtype, self.seed)
        if self.distribution == "untruncated_normal":
            return random.random_normal(shape, 0.0, math.sqrt(variance), dtype, self.seed)
        stddev = math.sqrt(variance) / TRUNCATED_STDDEV
        return random.truncated_normal(shape, 0.0, stddev, dtype, self.seed)


class GlorotUniform(VarianceScaling):
    """Uniform, with variance 2 / (inputs + outputs). Also called Xavier's initializer."""

    def __init__(self, seed: int | None = None, dtype: Any = dtypes.float32) -> None:
        super().__init__(1.0, "fan_avg", "uniform", seed, dtype)


class GlorotNormal(VarianceScaling):
    """Truncated normal, with variance 2 / (inputs + outputs)."""

    def __init__(self, seed: int | None = None, dtype: Any = dtypes.float32) -> None:
        super().__init__(1.0, "fan_avg", "truncated_normal", seed, dtype)


class Orthogonal(_Random):
    """A random matrix with orthonormal rows or columns, whichever are fewer, times `gain`."""

    def __init__(
        self, gain: float = 1.0, seed: int | None = None, dtype: Any = dtypes.float32
    ) -> None:
        super().__init__(seed, dtype)
        self.gain = gain

    def _build(self, shape: Any, dtype: DType, full_shape: Any) -> Tensor:
        sizes = _sizes(shape)
        if len(sizes) < 2:
            raise ValueError(f"an orthogonal value needs two axes or more, but has shape {sizes}")
        rows, columns = math.prod(sizes[:-1]), sizes[-1]
        tall = [max(rows, columns), min(rows, columns)]
        q, r = qr(random.random_normal(tall, 0, 1, dtype, self.seed))
        q *= math_ops.sign(diag_part(r))  # without this, some matrices are never drawn
        return self.gain * array.reshape(array.transpose(q) if rows < columns else q, sizes)


class Identity(Initializer):
    """The identity matrix, times `gain`."""

    def __init__(self, gain: float = 1.0, dtype: Any = dtypes.float32) -> None:
        super().__init__(dtype)
        self.gain = gain

    def __call__(
        self, shape: Any, dtype: Any = None, partition_info: PartitionInfo | None = None
    ) -> Tensor:
        sizes = _sizes(shape)
        if len(sizes) != 2:
            raise ValueError(f"the identity initializer makes matrices, not the shape {sizes}")
        row, column = (0, 0) if partition_info is None else partition_info.var_offset
        return self.gain * constant(np.eye(sizes[0], sizes[1], row - column), dtype or self.dtype)


def he_normal(seed: int | None = None) -> VarianceScaling:
    """Truncated normal, with variance 2 / inputs."""
    return VarianceScaling(2.0, "fan_in", "truncated_normal", seed)


def he_uniform(seed: int | None = None) -> VarianceScaling:
    """Uniform, with variance 2 / inputs."""
    return VarianceScaling(2.0, "fan_in", "uniform", seed)


def lecun_normal(seed: int | None = None) -> VarianceScaling:
    """Truncated normal, with variance 1 / inputs."""
    return VarianceScaling(1.0, "fan_in", "truncated_normal", seed)


def lecun_uniform(seed: int | None = None) -> VarianceScaling:
    """Uniform, with variance 1 / inputs."""
    return VarianceScaling(1.0, "fan_in", "uniform", seed)


def _sizes(shape: Any) -> list[int]:
    return [int(size) for size in TensorShape(shape)]


constant_initializer = Constant
glorot_normal_initializer = GlorotNormal
glorot_uniform_initializer = GlorotUniform
ones_initializer = Ones
orthogonal_initializer = Orthogonal
random_normal_initializer = RandomNormal
random_uniform_initializer = RandomUniform
truncated_normal_initializer = TruncatedNormal
uniform_unit_scaling_initializer = UniformUnitScaling
variance_scaling_initializer = VarianceScaling
zeros_initializer = Zeros
