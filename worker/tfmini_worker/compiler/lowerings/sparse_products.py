"""The product of a sparse matrix and a dense one."""

from __future__ import annotations

from tfmini_core.dtypes import Array
from tfmini_worker.compiler.lowering import lowering, on_floats
from tfmini_worker.compiler.lowerings.indexing import Failure, is_below, load_index
from tfmini_worker.compiler.lowerings.segments import carries_for
from tfmini_worker.compiler.native.builder import Builder
from tfmini_worker.compiler.native.carries import carrying
from tfmini_worker.compiler.native.reduce import lanes_for
from tfmini_worker.compiler.native.values import Value
from tfmini_worker.compiler.steps import Out
from tfmini_worker.compiler.tensors import Sizes, Tensor
from tfmini_worker.compiler.trace import Refusal, Trace


@lowering("SparseTensorDenseMatMul", static=[2], accepts=on_floats)
def sparse_matmul(
    t: Trace,
    indices: Tensor,
    values: Tensor,
    shape: Array,
    b: Tensor,
    *,
    adjoint_a: bool,
    adjoint_b: bool,
) -> Tensor:
    b = b.transposed((1, 0)) if adjoint_b else b
    height, inner = shape.tolist()[:: -1 if adjoint_a else 1]
    if indices.shape != (values.size, 2) or inner != b.shape[0] or not (values.size and b.size):
        raise Refusal("the operands are empty, or do not fit each other")
    result = t.empty((height, b.shape[1]), b.dtype)
    operands = (indices, values, b, Out(result), carries_for(t, result, values.size))
    t.call(_emit_product, (values.size, height, *b.shape), adjoint_a, *operands, can_fail=True)
    return result


def _emit_product(
    f: Builder,
    sizes: Sizes,
    is_turned: bool,
    indices: Value,
    values: Value,
    b: Value,
    result: Value,
    workspace: Value | None,
) -> Value:
    entries, height, inner, width = sizes
    failure, lanes = Failure(f), lanes_for(f, b.type.element, width)
    f.clear(result, height * width)
    with (
        carrying(f, result, height, width, workspace, (0, height)) as note_term,
        f.loop(0, entries) as entry,
    ):
        row = load_index(f, indices, 2 * entry + int(is_turned))
        column = load_index(f, indices, 2 * entry + int(not is_turned))
        inside, outside = f.either(is_below(f, row, height) & is_below(f, column, inner))
        with inside:
            value = f.load(values + entry)
            for start, count in f.chunks(width, lanes):
                total, x = (
                    result + (row * width + start),
                    f.load(b + (column * width + start), lanes, count),
                )
                f.store(f.fma(x, value, f.load(total, lanes, count)), total, count)
            note_term(row)
        with outside:
            failure.set()
    return failure.get()
