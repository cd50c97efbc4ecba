"""Turns kernels into object code, and object code into executable memory."""

from __future__ import annotations

import atexit
import contextlib
import ctypes
import functools
import itertools
import threading
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, Protocol

import llvmlite
import llvmlite.binding as llvm

from tfmini_core import forks
from tfmini_worker.compiler.native.emitter import Kernel
from tfmini_worker.compiler.native.target import Target

VERSION = f"3 {llvmlite.__version__} {llvm.llvm_version_info}"  # raise the 3 when passes change
_library_numbers = itertools.count()

# The lock that llvmlite takes for each call, even one that frees code during a garbage collection.
LOCK = forks.guard(llvm.ffi.lib._lock._lock)
_locks = [LOCK]  # one of which is held during each long call
_is_exiting = threading.Event()


class LinkedSymbol(Protocol):
    """Code or data that stays at `address` while it is referenced."""

    address: int


class Library:
    """Object code in executable memory, which is freed with the last reference to this."""

    def __init__(
        self, code: bytes, exports: Iterable[str], imports: Mapping[str, LinkedSymbol]
    ) -> None:
        self._imports = imports
        builder = llvm.JITLibraryBuilder().add_object_img(code).add_current_process()
        for name in exports:
            builder.export_symbol(name)
        for name, symbol in imports.items():
            builder.import_symbol(name, symbol.address)
        with _inside_llvm(LOCK):
            self._tracker = builder.link(_jit(), f"library{next(_library_numbers)}")

    def address_of(self, name: str) -> int:
        return int(self._tracker[name])


class NativeFunction:
    """A kernel that a library exports."""

    def __init__(self, library: Library, name: str) -> None:
        self.library, self.address = library, library.address_of(name)


def object_code(*kernels: Kernel) -> bytes:
    """Compiles kernels, without their callees, for their target, which need not be this machine."""
    with _backend(kernels[0].target) as backend, backend.optimized(kernels) as module:
        return backend.emit_object(module)


def assembly(kernel: Kernel) -> str:
    """The machine code of `kernel`, for reading."""
    with _backend(kernel.target) as backend, backend.optimized([kernel]) as module:
        return str(backend.machine.emit_assembly(module))


class _Backend:
    """LLVM's code generator for one target. One thread may use it at a time."""

    def __init__(self, target: Target) -> None:
        llvm.initialize_all_targets()
        llvm.initialize_all_asmprinters()
        self.machine = llvm.Target.from_triple(target.triple).create_target_machine(
            target.cpu, target.features, opt=2, reloc="pic", codemodel="small"
        )
        self._triple, self._layout = target.triple, str(self.machine.target_data)
        self._emitting = forks.guard(threading.RLock())  # LLVM has a few locks of its own
        _locks.append(self._emitting)

    @contextlib.contextmanager
    def optimized(self, kernels: Sequence[Kernel]) -> Iterator[Any]:
        """One module of them all, in a context of its own."""
        with llvm.create_context() as context, llvm.parse_assembly("", context) as module:
            for kernel in kernels:
                module.link_in(llvm.parse_assembly(kernel.ir, context))
            module.triple, module.data_layout = self._triple, self._layout
            module.verify()
            # Kernels arrive vectorized and unrolled, so the standard pipelines would only add time.
            with (
                _inside_llvm(LOCK),
                llvm.create_pipeline_tuning_options(1) as options,
                llvm.create_pass_builder(self.machine, options) as builder,
                llvm.create_new_module_pass_manager() as passes,
            ):
                passes.add_sroa_pass()
                passes.add_simplify_cfg_pass()
                passes.add_instruction_combine_pass()
                passes.add_simplify_cfg_pass()
                passes.run(module, builder)
            yield module

    def emit_object(self, module: Any) -> bytes:
        """llvmlite's `emit_object` without its one lock, as this is most of a compilation.

        LLVM allows that for threads which share no context and no target machine.
        """
        api = llvm.ffi.lib
        emit = api.LLVMPY_TargetMachineEmitToMemory._cfn
        with llvm.ffi.OutputString() as error:
            with _inside_llvm(self._emitting):
                buffer = emit(self.machine, module, True, error)
            if not buffer:
                raise RuntimeError(str(error))
        code = ctypes.string_at(api.LLVMPY_GetBufferStart(buffer), api.LLVMPY_GetBufferSize(buffer))
        api.LLVMPY_DisposeMemoryBuffer(buffer)
        return code


_idle_backends: dict[Target, list[_Backend]] = defaultdict(list)


@contextlib.contextmanager
def _backend(target: Target) -> Iterator[_Backend]:
    idle = _idle_backends[target]
    try:
        backend = idle.pop()
    except IndexError:
        backend = _Backend(target)
    yield backend
    idle.append(backend)


@contextlib.contextmanager
def _inside_llvm(lock: threading.RLock) -> Iterator[None]:
    with lock:
        if _is_exiting.is_set():
            raise SystemExit
        yield


@atexit.register
def _leave_llvm() -> None:
    """A thread that is still in LLVM when the process destroys LLVM's globals would crash it."""
    _is_exiting.set()
    for lock in _locks:
        with lock:
            pass


@functools.cache
def _jit() -> Any:
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    # JITLink keeps a kernel's code and constants together, as the small code model requires.
    return llvm.create_lljit_compiler(use_jit_link=True)
