"""Makes a thread treat denormal numbers as zero, as TensorFlow's do: they are very slow."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager

from tfmini_worker.compiler.native.builder import Builder
from tfmini_worker.compiler.native.types import I32, I64

_X86_FLUSH_RESULTS_AND_INPUTS = 0x8040
_ARM_FLUSH = 1 << 24


@contextmanager
def flushing_denormals(f: Builder) -> Iterator[None]:
    """Flushes inside the block, and then restores the thread's own mode."""
    if f.target.is_x86:
        saved, flushing = f.scratch(I32, 1), f.scratch(I32, 1)
        f.external_void("llvm.x86.sse.stmxcsr", saved)
        f.store(f.load(saved) | _X86_FLUSH_RESULTS_AND_INPUTS, flushing)
        f.external_void("llvm.x86.sse.ldmxcsr", flushing)
        yield
        f.external_void("llvm.x86.sse.ldmxcsr", saved)
    elif f.target.is_arm:
        mode = f.external("llvm.aarch64.get.fpcr", I64)
        f.external_void("llvm.aarch64.set.fpcr", mode | _ARM_FLUSH)
        yield
        f.external_void("llvm.aarch64.set.fpcr", mode)
    else:
        yield
