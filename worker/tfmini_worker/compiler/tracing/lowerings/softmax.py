"""Softmax, and the losses built on it."""

from __future__ import annotations

from tfmini_core.graph.ir import Node
from tfmini_worker.compiler.ir import primitives as p
from tfmini_worker.compiler.ir.program import IrTensor
from tfmini_worker.compiler.tracing.lowering import lowering
from tfmini_worker.compiler.tracing.scopes import Unsupported
from tfmini_worker.compiler.tracing.trace import Tracer


@lowering("Softmax", "LogSoftmax")
def softmax(t: Tracer, logits: IrTensor, *, node: Node) -> IrTensor:
    return t.apply(p.Softmax(node.op == "LogSoftmax"), [logits], logits.dtype, logits.shape)


@lowering("SoftmaxCrossEntropyWithLogits")
def cross_entropy(t: Tracer, logits: IrTensor, labels: IrTensor) -> list[IrTensor]:
    shape = t.common_shape(logits.shape, labels.shape)
    return _losses(t, t.broadcast(logits, shape), t.broadcast(labels, shape))


@lowering("SparseSoftmaxCrossEntropyWithLogits")
def sparse_cross_entropy(t: Tracer, logits: IrTensor, labels: IrTensor) -> list[IrTensor]:
    return _losses(t, logits, t.conform(labels, logits.shape[:1]))


def _losses(t: Tracer, logits: IrTensor, labels: IrTensor) -> list[IrTensor]:
    if logits.shape[1] == 0:
        raise Unsupported("there are no classes")
    t.assume_at_least(logits.shape[1], 1)
    outputs = [IrTensor(logits.dtype, logits.shape[:1]), IrTensor(logits.dtype, logits.shape)]
    t.add(p.CrossEntropy(), [logits, labels], outputs, can_fail=labels.rank == 1)
    return outputs
