"""The primitives that take indices, or find them."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from tfmini_worker.compiler.cpu.selection import Selection, rule
from tfmini_worker.compiler.cpu.statements import Allocator, Dynamic, Out
from tfmini_worker.compiler.cpu.views import View
from tfmini_worker.compiler.ir import primitives as p
from tfmini_worker.compiler.ir.program import Instruction
from tfmini_worker.compiler.native.builder import Builder
from tfmini_worker.compiler.native.compaction import emit_compact, emit_unique
from tfmini_worker.compiler.native.gather import emit_gather
from tfmini_worker.compiler.native.ranking import emit_top_k
from tfmini_worker.compiler.native.searching import emit_search
from tfmini_worker.compiler.native.segments import emit_segments
from tfmini_worker.compiler.native.values import Value


@rule(p.Gather)
def gather(
    s: Selection, primitive: p.Gather, each: Instruction, table: View, indices: View
) -> View:
    result = s.output(each.outputs[0])
    s.call(emit_gather, *table.shape, indices.shape[1], table, indices, Out(result), can_fail=True)
    return result


@rule(p.SegmentReduce)
def segment_reduce(
    s: Selection,
    primitive: p.SegmentReduce,
    each: Instruction,
    ids: View,
    data: View,
    *vectors: View,
) -> View:
    result = s.output(each.outputs[0])
    outer, length, width = result.shape
    sizes = outer, ids.size, width, length
    more = (data.shape[1], *vectors) if vectors else ()
    arrays = ids, data, Out(result), Allocator.WORKSPACE
    s.call(emit_segments, primitive.combiner, *sizes, *arrays, *more, can_fail=True)
    return result


@rule(p.Compact)
def compact(s: Selection, primitive: p.Compact, each: Instruction, mask: View) -> View:
    padded, count = s.empty(mask.shape, np.int64), Out(s.symbols[each.binds[0]])
    s.call(_emit_counted, emit_compact, count, Dynamic(mask.size), mask, Out(padded), is_fence=True)
    return padded.part(0, 0, each.outputs[0].size)


@rule(p.Unique)
def unique(s: Selection, primitive: p.Unique, each: Instruction, ids: View) -> list[View]:
    padded, places = s.empty(ids.shape, ids.dtype), s.output(each.outputs[1])
    arguments = Out(s.symbols[each.binds[0]]), ids.size, ids, Out(padded), Out(places)
    s.call(_emit_counted, emit_unique, *arguments, Allocator.WORKSPACE, is_fence=True)
    return [padded.part(0, 0, each.outputs[0].size), places]


def _emit_counted(f: Builder, emit: Callable[..., Value], count: Value, *arguments: Any) -> None:
    f.store(emit(f, *arguments), count)


@rule(p.TopK)
def top_k(s: Selection, primitive: p.TopK, each: Instruction, x: View) -> list[View]:
    results = list(map(s.output, each.outputs))
    s.call(emit_top_k, *x.shape, results[0].shape[1], x, *map(Out, results), Allocator.WORKSPACE)
    return results


@rule(p.SearchSorted)
def search(
    s: Selection, primitive: p.SearchSorted, each: Instruction, table: View, x: View
) -> View:
    result = s.output(each.outputs[0])
    s.call(emit_search, primitive.is_right, *table.shape, x.shape[1], table, x, Out(result))
    return result
