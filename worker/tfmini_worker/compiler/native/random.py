"""Random words: the same Philox stream as the NumPy kernels draw on."""

from __future__ import annotations

from tfmini_worker.compiler.native.builder import Builder
from tfmini_worker.compiler.native.epilogue import Epilogue, KernelOutput
from tfmini_worker.compiler.native.splitting import should_parallelize
from tfmini_worker.compiler.native.types import U32, U64
from tfmini_worker.compiler.native.values import Int, Value, ceil_div
from tfmini_worker.numerics import philox

_LOW_32 = 0xFFFFFFFF
_BLOCKS_AT_ONCE = 64  # of four words each


def emit_random_words(
    f: Builder, count: Int, stream: Value, result: Value, epilogue: Epilogue | None = None
) -> None:
    """Writes one row of `count` 32-bit words, and does not advance the stream.

    `stream` is three I64: the key, and the high and low halves of the first block's number.
    """
    output, lanes = KernelOutput(result, count, epilogue), 2 * f.target.lanes(U64)
    key, high, low = (f.cast(f.load(stream + index), U64) for index in range(3))
    piece = 4 * _BLOCKS_AT_ONCE
    with f.parallel(ceil_div(count, piece), should_parallelize(3 * count)) as task:
        words, stop = f.scratch(U32, piece), f.min((task + 1) * piece, count)
        with f.loop(0, stop - task * piece, 4 * lanes) as word:
            number = f.const_vector(U64, range(lanes)) + (task * piece + word) // 4 + low
            a, b, c, d = _philox(f, key, f.cast(number < low, U64) + high, number)
            in_order = [lane // 2 + lane % 2 * lanes for lane in range(2 * lanes)]
            blocks = f.shuffle(a & _LOW_32 | b << 32, in_order, c & _LOW_32 | d << 32)
            f.store(f.bitcast(blocks, U32), words + word)
        output.write_row(f, words, 0, task * piece, stop)


def _philox(f: Builder, key: Value, high: Value, low: Value) -> tuple[Value, Value, Value, Value]:
    """Each word is the low half of a lane. What the high half holds does not matter."""
    a, b, c, d = low, low >> 32, high, high >> 32
    k0, k1 = key, key >> 32
    for _ in range(philox.ROUNDS):
        p, q = (a & _LOW_32) * philox.MULTIPLIERS[0], (c & _LOW_32) * philox.MULTIPLIERS[1]
        a, b, c, d = (q >> 32) ^ b ^ k0, q, (p >> 32) ^ d ^ k1, p
        k0, k1 = k0 + philox.KEY_STEPS[0], k1 + philox.KEY_STEPS[1]
    return a, b, c, d
