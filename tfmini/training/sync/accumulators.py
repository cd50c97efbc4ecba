"""Accumulators: state that gathers the gradients of one step, and drops those of earlier steps."""

from __future__ import annotations

from typing import Any, NamedTuple

from tfmini.framework.build import TensorLike, build_op, build_operation, convert_to_tensor
from tfmini.framework.indexed_slices import IndexedSlices
from tfmini.framework.tensor import Operation, Tensor
from tfmini.framework.tensor_shape import TensorShape
from tfmini.ops.dense.casts import cast
from tfmini_core import dtypes

__all__ = ["ConditionalAccumulator", "ConditionalAccumulatorBase", "SparseConditionalAccumulator"]


class SparseGradient(NamedTuple):
    indices: Tensor
    values: Tensor
    shape: Tensor  # type: ignore[assignment, unused-ignore]


class ConditionalAccumulatorBase:
    """An accumulator has a step of its own, which starts at 0 and grows with each take."""

    def __init__(self, dtype: Any, shape: Any, accumulator_ref: Tensor) -> None:
        self.dtype = dtypes.as_dtype(dtype)
        self.accumulator_ref = accumulator_ref
        self.name = accumulator_ref.op.name.rpartition("/")[2]
        self._shape = TensorShape(shape)
        self._prefix = "Resource" if accumulator_ref.dtype is dtypes.resource else ""

    def num_accumulated(self, name: str | None = None) -> Tensor:
        """How many gradients it holds."""
        name = name or f"{self.name}_NumAccumulated"
        return build_op(f"{self._prefix}AccumulatorNumAccumulated", self.accumulator_ref, name=name)

    def set_global_step(self, new_global_step: TensorLike, name: str | None = None) -> Operation:
        """Sets its step. Gradients with an earlier `local_step` are dropped from then on."""
        op_type = f"{self._prefix}AccumulatorSetGlobalStep"
        return build_operation(op_type, self.accumulator_ref, _int64(new_global_step), name=name)


class ConditionalAccumulator(ConditionalAccumulatorBase):
    """Gathers dense gradients. With a `shared_name`, every session on the task shares it."""

    def __init__(
        self,
        dtype: Any,
        shape: Any = None,
        shared_name: str | None = None,
        name: str = "conditional_accumulator",
        reduction_type: str = "MEAN",
    ) -> None:
        op_type = "ResourceConditionalAccumulator"
        super().__init__(
            dtype, shape, _create(op_type, dtype, shape, shared_name, name, reduction_type)
        )

    def apply_grad(
        self, grad: TensorLike, local_step: TensorLike = 0, name: str | None = None
    ) -> Operation:
        """Adds the gradient, unless `local_step` is earlier than the accumulator's step."""
        gradient = convert_to_tensor(grad, self.dtype)
        gradient.shape.assert_is_compatible_with(self._shape)
        inputs = self.accumulator_ref, _int64(local_step), gradient
        return build_operation("ResourceAccumulatorApplyGradient", *inputs, name=name)

    def take_grad(self, num_required: TensorLike, name: str | None = None) -> Tensor:
        """Waits for that many gradients, then removes all, and gives their mean or sum."""
        inputs = self.accumulator_ref, num_required
        taken = build_op("ResourceAccumulatorTakeGradient", *inputs, dtype=self.dtype, name=name)
        taken.set_shape(self._shape)
        return taken


class SparseConditionalAccumulator(ConditionalAccumulatorBase):
    """Gathers gradients of some rows. A mean divides each row by the gradients that had it."""

    def __init__(
        self,
        dtype: Any,
        shape: Any = None,
        shared_name: str | None = None,
        name: str = "sparse_conditional_accumulator",
        reduction_type: str = "MEAN",
    ) -> None:
        op_type = "SparseConditionalAccumulator"
        super().__init__(
            dtype, shape, _create(op_type, dtype, shape, shared_name, name, reduction_type)
        )

    def apply_grad(
        self,
        grad_indices: TensorLike,
        grad_values: TensorLike,
        grad_shape: TensorLike = None,
        local_step: TensorLike = 0,
        name: str | None = None,
    ) -> Operation:
        """Adds the rows, unless `local_step` is earlier than the accumulator's step."""
        return build_operation(
            "SparseAccumulatorApplyGradient",
            self.accumulator_ref,
            _int64(local_step),
            _int64(grad_indices),
            convert_to_tensor(grad_values, self.dtype),
            _int64([] if grad_shape is None else grad_shape),
            has_known_shape=grad_shape is not None,
            name=name,
        )

    def apply_indexed_slices_grad(
        self, grad: IndexedSlices, local_step: TensorLike = 0, name: str | None = None
    ) -> Operation:
        """`apply_grad` for an IndexedSlices."""
        return self.apply_grad(grad.indices, grad.values, grad.dense_shape, local_step, name)

    def take_grad(self, num_required: TensorLike, name: str | None = None) -> SparseGradient:
        """Waits for that many gradients, then removes all, and gives their mean or sum."""
        inputs = self.accumulator_ref, num_required
        op = build_operation("SparseAccumulatorTakeGradient", *inputs, dtype=self.dtype, name=name)
        return SparseGradient(*op.outputs)

    def take_indexed_slices_grad(
        self, num_required: TensorLike, name: str | None = None
    ) -> IndexedSlices:
        """`take_grad` as an IndexedSlices."""
        indices, values, shape = self.take_grad(num_required, name)
        return IndexedSlices(values, indices, shape)


def _create(
    op_type: str, dtype: Any, shape: Any, shared_name: str | None, name: str, reduction_type: str
) -> Tensor:
    return build_op(
        op_type,
        dtype=dtype,
        shape=TensorShape(shape),
        shared_name=shared_name,
        reduction_type=reduction_type,
        name=name,
    )


def _int64(value: TensorLike) -> Tensor:
    return cast(convert_to_tensor(value, dtype_hint=dtypes.int64), dtypes.int64)
