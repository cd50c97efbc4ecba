"""Estimates each node's share of time and memory, since XLA reports nothing for fused nodes."""

from __future__ import annotations

import math
from collections import Counter

from tfmini_worker.compiler.ir import primitives as p
from tfmini_worker.compiler.ir.program import Block, Instruction, IrTensor
from tfmini_worker.compiler.xla.padded_sizes import PaddedSizes

_PRODUCTS_PER_ELEMENT = 64  # multiplications that take a GPU as long as moving one element


def estimated_work(main: Block, padded: PaddedSizes) -> Counter[str]:
    """By node, in elements moved. A loop counts as one iteration."""
    work: Counter[str] = Counter()
    for each in main.walk():
        work[each.node] += _work_of(each, padded)
    return +work


def largest_tensor(main: Block, padded: PaddedSizes) -> IrTensor | None:
    made = (
        x for each in main.walk() for x in each.outputs if not isinstance(each.primitive, p.Read)
    )
    return max(made, key=lambda x: math.prod(padded.shape(x)) * x.dtype.itemsize, default=None)


def _work_of(each: Instruction, padded: PaddedSizes) -> int:
    shapes = [padded.shape(x) for x in (*each.inputs, *each.outputs)]
    sizes = list(map(math.prod, shapes))
    match each.primitive:
        case p.Read() | p.Reshape() | p.Broadcast():
            return 0
        case p.Gather() | p.Slice():
            return sizes[-1]
        case p.Dot():
            terms = shapes[0][-1] * len(each.inputs) // 2
            return sum(sizes) + sizes[-1] * terms // _PRODUCTS_PER_ELEMENT
        case p.Convolution(part):
            filter, result = {"output": (1, 2), "input gradient": (0, 1)}.get(part, (2, 1))
            pixels = math.prod(shapes[result][:3])
            return sum(sizes) + pixels * sizes[filter] // _PRODUCTS_PER_ELEMENT
    return sum(sizes)
