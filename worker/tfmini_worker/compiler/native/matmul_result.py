"""Where the sums of a matrix product go: into C, perhaps through an epilogue."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

from tfmini_worker.compiler.native.builder import Builder, Closure
from tfmini_worker.compiler.native.epilogue import KernelOutput, Prefetching
from tfmini_worker.compiler.native.types import BOOL, BYTES, I64, Type
from tfmini_worker.compiler.native.values import Condition, Int, Value


@dataclass(frozen=True)
class MatMulResult:
    """C, with what emits its epilogue for a block. Without one, sums are stored directly."""

    pointer: Value
    has_epilogue: Condition
    write: Callable[..., None]  # (f, sums, stride of sums, top, bottom, left, right)
    can_prefetch: Condition
    prefetch: Callable[..., None]  # (f, top, rows, left), for a panel that will be written soon

    @staticmethod
    def of(output: KernelOutput, panel_width: int) -> MatMulResult:
        def write(
            f: Builder, sums: Value, stride: Int, top: Int, bottom: Int, left: Int, right: Int
        ) -> None:
            with f.loop(top, bottom) as row:
                output.write_row(f, sums + (row - top) * stride, row, left, right)

        def prefetch(f: Builder, top: Int, rows: Int, left: Int) -> None:
            output.prefetch(f, top, rows, left, panel_width)

        can_prefetch = isinstance(output.epilogue, Prefetching)
        return MatMulResult(
            output.pointer, output.epilogue is not None, write, can_prefetch, prefetch
        )

    def as_callbacks(self, f: Builder) -> MatMulResult:
        """The same result as run-time values alone, so that one kernel can serve all epilogues."""

        def callback(
            is_used: Condition, parameters: list[Type], emit: Callable[..., None]
        ) -> tuple[Value, Closure]:
            null = f.cast(f.const(I64, 0), BYTES)
            closure = f.closure(parameters, emit) if is_used else Closure(null, null)
            return f.coerce(is_used, BOOL), closure

        return MatMulResult(
            self.pointer,
            *callback(self.has_epilogue, [self.pointer.type, *[I64] * 5], self.write),
            *callback(self.can_prefetch, [I64] * 3, self.prefetch),
        )
