"""Pooling layers."""

from typing import Any, ClassVar

from tfmini.framework.tensor import Tensor
from tfmini.library.layers import options
from tfmini.library.layers.base import Layer
from tfmini.library.layers.functional import function_form
from tfmini.library.nn.arguments import PerAxis
from tfmini.library.nn.pooling import pool

__all__ = [
    "AveragePooling1D",
    "AveragePooling2D",
    "AveragePooling3D",
    "MaxPooling1D",
    "MaxPooling2D",
    "MaxPooling3D",
    "average_pooling1d",
    "average_pooling2d",
    "average_pooling3d",
    "max_pooling1d",
    "max_pooling2d",
    "max_pooling3d",
]


class _Pooling(Layer):
    _pooling_type: ClassVar[str]
    rank: ClassVar[int]

    def __init__(
        self,
        pool_size: PerAxis,
        strides: PerAxis,
        padding: str = "valid",
        data_format: str = "channels_last",
        name: str | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(name=name, **kwargs)
        self.pool_size = options.sizes_of(pool_size, self.rank, "pool_size")
        self.strides = options.sizes_of(strides, self.rank, "strides")
        self.padding = options.padding_of(padding)
        self.data_format = data_format
        self._layout = options.layout_of(self.rank, data_format)

    def call(self, inputs: Tensor) -> Tensor:
        return pool(
            inputs,
            self.pool_size,
            self._pooling_type,
            self.padding.upper(),
            strides=self.strides,
            name=f"{self._pooling_type.title()}Pool{'3D' if self.rank == 3 else ''}",
            data_format=self._layout.data_format,
        )


class AveragePooling1D(_Pooling):
    """The mean in each window of sequences."""

    _pooling_type, rank = "AVG", 1


class AveragePooling2D(_Pooling):
    """The mean in each window of images."""

    _pooling_type, rank = "AVG", 2


class AveragePooling3D(_Pooling):
    """The mean in each window of volumes."""

    _pooling_type, rank = "AVG", 3


class MaxPooling1D(_Pooling):
    """The largest value in each window of sequences."""

    _pooling_type, rank = "MAX", 1


class MaxPooling2D(_Pooling):
    """The largest value in each window of images."""

    _pooling_type, rank = "MAX", 2


class MaxPooling3D(_Pooling):
    """The largest value in each window of volumes."""

    _pooling_type, rank = "MAX", 3


average_pooling1d = function_form(AveragePooling1D, "average_pooling1d")
average_pooling2d = function_form(AveragePooling2D, "average_pooling2d")
average_pooling3d = function_form(AveragePooling3D, "average_pooling3d")
max_pooling1d = function_form(MaxPooling1D, "max_pooling1d")
max_pooling2d = function_form(MaxPooling2D, "max_pooling2d")
max_pooling3d = function_form(MaxPooling3D, "max_pooling3d")
