"""The process's one pool of compute threads, written in generated code so it needs no GIL.

A parallel loop is cut into chunks, and each thread is dealt a contiguous share. A thread takes
chunks from the front of its own share and then from the back of the others', so a thread that is
asleep or descheduled delays nobody. One loop runs at a time; a second caller runs its own alone.

Helpers are plain POSIX threads, started when first needed. They never enter Python, and neither
their code nor their state is ever freed, so the interpreter may exit under them.
"""

from __future__ import annotations

import ctypes
import os
from collections.abc import Callable

from tfmini_worker.compiler.native.builder import Builder
from tfmini_worker.compiler.native.bundles import bundle_of
from tfmini_worker.compiler.native.driver import monotonic_ns
from tfmini_worker.compiler.native.emitter import Kernel
from tfmini_worker.compiler.native.float_mode import flushing_denormals
from tfmini_worker.compiler.native.linker import Library, NativeFunction
from tfmini_worker.compiler.native.target import Target, named_target
from tfmini_worker.compiler.native.types import BYTES, I32, I64
from tfmini_worker.compiler.native.values import Int, Value

MAX_THREADS = 256
_CHUNKS_PER_THREAD = 16
_SPIN_NS = 200_000  # about the gap between two steps; waking a sleeper costs a fair part of it
_YIELD_AFTER_NS = 20_000  # from then on, a spinning helper offers its core to other processes
_STACK_BYTES = 8 << 20

# The shared state, as offsets in 64-bit words. What different threads write lies 128 bytes apart.
_BUSY, _STARTED = 0, 1
_JOB, _BODY, _CLOSURE, _COUNT, _CHUNKS, _THREADS = range(16, 22)
_FINISHED = 32
_IDLE_HELPERS, _IDLE_CALLER = 48, 49
_MUTEX, _JOB_POSTED, _JOB_FINISHED, _ATTRIBUTES = 64, 80, 96, 112
_SHARES, _SHARE_WORDS = 128, 16
_STATE_BYTES = 8 * (_SHARES + MAX_THREADS * _SHARE_WORDS)

# A share is one word, so one compare-and-swap claims a chunk of whichever job is current.
_FIELD_BITS = 16  # the fields: first chunk, end of the chunks, the job's thread limit
_FIELD_MASK = (1 << _FIELD_BITS) - 1

_STATE = "tfmini_pool_state"
_pools: list[NativeFunction] = []


class _State:
    """The memory that the threads share."""

    def __init__(self) -> None:
        self._libc = ctypes.CDLL(None)
        self._libc.aligned_alloc.restype = ctypes.c_void_p
        self._libc.aligned_alloc.argtypes = [ctypes.c_size_t, ctypes.c_size_t]
        self.address: int = self._libc.aligned_alloc(128, _STATE_BYTES)
        self._reset()
        os.register_at_fork(after_in_child=self._reset)  # the child has none of the helpers

    def _reset(self) -> None:
        def at(word: int) -> ctypes.c_void_p:
            return ctypes.c_void_p(self.address + 8 * word)

        ctypes.memset(self.address, 0, _STATE_BYTES)
        self._libc.pthread_mutex_init(at(_MUTEX), None)
        self._libc.pthread_cond_init(at(_JOB_POSTED), None)
        self._libc.pthread_cond_init(at(_JOB_FINISHED), None)
        self._libc.pthread_attr_init(at(_ATTRIBUTES))
        self._libc.pthread_attr_setstacksize(at(_ATTRIBUTES), ctypes.c_size_t(_STACK_BYTES))


def parallel_for() -> NativeFunction:
    """`parallel_for(threads, body, closure, count)`, which calls `body(closure, begin, end)`."""
    if not _pools:  # of threads that race here, all use the first one's
        helper, loop = pool_kernels(named_target("host"))
        code = bundle_of(helper, loop).code
        _pools.append(NativeFunction(Library(code, [loop.symbol], {_STATE: _State()}), loop.symbol))
    return _pools[0]


def pool_kernels(target: Target) -> tuple[Kernel, Kernel]:
    """The main function of a helper thread, and the parallel loop."""
    helper = _helper(target)
    return helper, _parallel_for(target, helper)


def _helper(target: Target) -> Kernel:
    f = Builder([], target=target)
    me, state = f.threads, _state(f)  # pthread_create's one argument is this thread's number
    seen = f.variable(0)

    def has_work() -> Value:
        return f.atomic_load(state + _JOB).ne(seen.get()) & (me < f.atomic_load(state + _THREADS))

    with flushing_denormals(f), f.forever():
        _wait_until(f, has_work, state + _IDLE_HELPERS, state + _JOB_POSTED, yields=True)
        seen.set(f.atomic_load(state + _JOB))
        finished = _run_chunks(f, me, f.atomic_load(state + _THREADS))
        with f.when(finished > 0):
            f.atomic("add", state + _FINISHED, finished)
            _wake(f, state + _IDLE_CALLER, state + _JOB_FINISHED)
    return f.finish()


def _parallel_for(target: Target, helper: Kernel) -> Kernel:
    f = Builder([BYTES, BYTES, I64], target=target)
    body, closure, count = f.arguments
    state = _state(f)
    threads = f.min(f.min(f.threads, count), MAX_THREADS)
    with f.when(threads > 1), f.when(f.compare_and_swap(state + _BUSY, 0, 1)):
        _start_helpers(f, helper, threads - 1)
        chunks = f.min(count, threads * _CHUNKS_PER_THREAD)
        f.store(f.cast(body, I64), state + _BODY)
        f.store(f.cast(closure, I64), state + _CLOSURE)
        f.store(count, state + _COUNT)
        f.store(chunks, state + _CHUNKS)
        f.atomic_store(threads, state + _THREADS, "release")
        f.atomic_store(0, state + _FINISHED, "release")
        with f.loop(0, threads) as thread:
            first, end = chunks * thread // threads, chunks * (thread + 1) // threads
            share = first | end << _FIELD_BITS | threads << 2 * _FIELD_BITS
            f.atomic_store(share, state + _SHARES + thread * _SHARE_WORDS, "release")
        f.atomic("add", state + _JOB, 1)
        _wake(f, state + _IDLE_HELPERS, state + _JOB_POSTED)
        left_to_helpers = chunks - _run_chunks(f, 0, threads)
        _wait_until(
            f,
            lambda: f.atomic_load(state + _FINISHED).eq(left_to_helpers),
            state + _IDLE_CALLER,
            state + _JOB_FINISHED,
            yields=False,
        )
        f.atomic_store(0, state + _BUSY, "release")
        f.ret()
    f.do(f"call void {f.ref(body)}({f.typed(closure)}, i64 0, {f.typed(count)})")
    return f.finish()


def _state(f: Builder) -> Value:
    f.module.declarations[_STATE] = f"@{_STATE} = external global i64"
    return Value(f, I64.pointer, f"@{_STATE}", None)


def _start_helpers(f: Builder, helper: Kernel, wanted: Value) -> None:
    """If the system refuses a thread, the others take over its share."""
    state = _state(f)
    f.module.declare(helper.symbol, None, [I64])
    main = Value(f, BYTES, f"@{helper.symbol}", None)
    with f.loop(f.load(state + _STARTED) + 1, wanted + 1) as number:
        handle, argument = f.scratch(I64, 1), f.cast(number, BYTES)
        f.external("pthread_create", I32, handle, state + _ATTRIBUTES, main, argument)
        f.store(number, state + _STARTED)


def _run_chunks(f: Builder, me: Int, threads: Value) -> Value:
    """Runs chunks until none is left, and returns how many."""
    state, finished = _state(f), f.variable(0)
    with f.loop(0, threads) as distance, f.forever() as leave:
        slot = state + _SHARES + (me + distance) % threads * _SHARE_WORDS
        share = f.atomic_load(slot)
        first, end = share & _FIELD_MASK, share >> _FIELD_BITS & _FIELD_MASK
        leave.when((first >= end) | (share >> 2 * _FIELD_BITS <= me))
        own = distance.eq(0)
        rest = f.select(own, share + 1, share - (1 << _FIELD_BITS))
        with f.when(f.compare_and_swap(slot, share, rest)):
            # Only now is the job safe to read: it cannot end before this chunk is reported.
            chunk = f.select(own, first, end - 1)
            count, chunks = f.load(state + _COUNT), f.load(state + _CHUNKS)
            body, closure = (f.cast(f.load(state + word), BYTES) for word in (_BODY, _CLOSURE))
            arguments = (closure, count * chunk // chunks, count * (chunk + 1) // chunks)
            f.do(f"call void {f.ref(body)}({', '.join(map(f.typed, arguments))})")
            finished.set(finished.get() + 1)
    return finished.get()


def _wait_until(
    f: Builder, ready: Callable[[], Value], sleepers: Value, signal: Value, yields: bool
) -> None:
    """Spins briefly, and then sleeps until `_wake`."""
    mutex = _state(f) + _MUTEX
    with f.when(~ready()):
        start = monotonic_ns(f)
        with f.forever() as done:
            with f.loop(0, 32):
                done.when(ready())
                _pause(f)
            waited = monotonic_ns(f) - start
            if yields:
                with f.when(waited > _YIELD_AFTER_NS):
                    f.external("sched_yield", I32)
            with f.when(waited > _SPIN_NS):
                f.external("pthread_mutex_lock", I32, mutex)
                # Registering before the last check means that the waker sees a sleeper, or the
                # check sees its change. So no wake-up is lost.
                f.atomic("add", sleepers, 1)
                with f.forever() as awake:
                    awake.when(ready())
                    f.external("pthread_cond_wait", I32, signal, mutex)
                f.atomic("add", sleepers, -1)
                f.external("pthread_mutex_unlock", I32, mutex)
                done.when(True)


def _wake(f: Builder, sleepers: Value, signal: Value) -> None:
    mutex = _state(f) + _MUTEX
    with f.when(f.atomic_load(sleepers) > 0):
        f.external("pthread_mutex_lock", I32, mutex)
        f.external("pthread_mutex_unlock", I32, mutex)
        f.external("pthread_cond_broadcast", I32, signal)


def _pause(f: Builder) -> None:
    if f.target.is_x86:
        f.external_void("llvm.x86.sse2.pause")
    elif f.target.is_arm:
        f.external_void("llvm.aarch64.hint", f.const(I32, 1))
