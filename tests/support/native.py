"""Runs generated kernels on arrays that end at an unreadable page, so a stray access crashes."""

import ctypes
import mmap

import numpy as np

from tfmini_worker.compiler.native.builder import Builder
from tfmini_worker.compiler.native.engine import load
from tfmini_worker.compiler.native.target import current_target
from tfmini_worker.compiler.native.types import I64, Type
from tfmini_worker.compiler.native.values import round_up

WORKSPACE_BYTES = 4 << 20

_mprotect = ctypes.CDLL(None).mprotect
_mprotect.argtypes = [ctypes.c_void_p, ctypes.c_size_t, ctypes.c_int]


def fenced(array, at_end):
    """A copy of `array` that touches a forbidden page with its last byte, or with its first."""
    page = mmap.PAGESIZE
    room = -(-array.nbytes // page) * page
    memory = np.frombuffer(mmap.mmap(-1, room + 2 * page), np.uint8)
    for fence in (0, page + room):
        assert _mprotect(memory.ctypes.data + fence, page, 0) == 0
    start = page + (room - array.nbytes if at_end else 0)
    copy = memory[start : start + array.nbytes].view(array.dtype).reshape(array.shape)
    copy[...] = array
    return copy


def build(emit, arrays):
    f = Builder([Type.of(array.dtype).pointer for array in arrays], target=current_target())
    emit(f, *f.arguments)
    return f.finish()


def run(emit, *arrays):
    """The arrays after `emit(f, *pointers)` has run; one thread and three must give equal bits."""
    function, outcomes = load(build(emit, arrays)), []
    for threads, at_end in [(1, True), (3, False)]:
        outcomes.append([fenced(array, at_end) for array in arrays])
        function(threads, *(array.ctypes.data for array in outcomes[-1]))
    for alone, shared in zip(*outcomes):
        if alone.dtype != np.uint8:  # a workspace may hold anything
            assert alone.tobytes() == shared.tobytes()
    return outcomes[0]


def workspace_in(f, memory):
    """A Workspace that deals out `memory` from its end, so that overrunning the first part crashes.

    `memory` points to the bytes of `workspace(WORKSPACE_BYTES)`. A kernel that wants more traps.
    """
    left = f.variable(WORKSPACE_BYTES)

    def take(element, count):
        left.set(left.get() - round_up(count * element.size, 64))
        with f.when(left.get() < 0):
            f.external_void("llvm.trap")
        return f.cast(memory + left.get(), element.pointer)

    return take


def at_run_time(f, number):
    """`number`, as a size that the code being built cannot know, nor LLVM fold."""
    return f.emit(I64, f"load volatile i64, {f.typed(f.table(I64, [number]))}")


def workspace(size=WORKSPACE_BYTES):
    """Filled with NaN, so that reading what was never written shows."""
    return np.full(size, 255, np.uint8)


def whole_numbers(shape, dtype=np.float32, seed=0):
    """Small enough that every order of summation is exact."""
    return np.random.default_rng([seed, *shape]).integers(-4, 5, shape).astype(dtype)


def checking_epilogue(f, result, columns):
    """Adds what the output held, and a number made from the position, to twice each result."""

    def epilogue(vector, at):
        element, lanes = vector.type.scalar, vector.type.lanes
        misplaced = at.row * columns + at.column - at.offset
        mark = f.cast(f.unify(at.row % 5 + at.column + misplaced)[0], element)
        old = f.load(result + at.offset, lanes, at.count)
        return vector * 2 + old + mark + f.const_vector(element, range(lanes))

    return epilogue


def assert_computes(emit, inputs, expected, needs_workspace=False, fused=False):
    """Checks `emit(f, *inputs, result, [workspace,] epilogue)`, with or without an epilogue."""
    old, columns = whole_numbers(expected.shape, expected.dtype, seed=9), expected.shape[-1]
    spare = [workspace()] if needs_workspace else []

    def emit_all(f, *pointers):
        arrays, memories = pointers[: len(inputs) + 1], pointers[len(inputs) + 1 :]
        epilogue = checking_epilogue(f, arrays[-1], columns) if fused else None
        emit(f, *arrays, *(workspace_in(f, memory) for memory in memories), epilogue)

    if fused and expected.size:
        rows = np.arange(expected.size // columns).reshape(*expected.shape[:-1], 1)
        expected = (2 * expected + old + rows % 5 + np.arange(columns)).astype(expected.dtype)
    result = run(emit_all, *inputs, old, *spare)[len(inputs)]
    np.testing.assert_allclose(result, expected, rtol=1e-6, atol=1e-5, strict=True)
