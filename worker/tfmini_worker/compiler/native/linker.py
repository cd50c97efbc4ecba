"""Turns a kernel into object code, and object code into executable memory."""

from __future__ import annotations

import functools
import hashlib
import itertools
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Protocol

import llvmlite
import llvmlite.binding as llvm

from tfmini_core import forks
from tfmini_worker.compiler.native.cache import ObjectCache, cache_directory
from tfmini_worker.compiler.native.emitter import Kernel
from tfmini_worker.compiler.native.target import Target, runs_here

_RECIPE = f"1 {llvmlite.__version__} {llvm.llvm_version_info}"  # raise the 1 when passes change
_library_numbers = itertools.count()

# The lock that llvmlite takes for each call, even one that frees code during a garbage collection.
LOCK = forks.guard(llvm.ffi.lib._lock._lock)


class Symbol(Protocol):
    """Code or data that stays at `address` while it is referenced."""

    address: int


class Library:
    """A kernel in executable memory, which is freed with the last reference to this."""

    def __init__(self, kernel: Kernel, imports: Mapping[str, Symbol]) -> None:
        if not runs_here(kernel.target):
            raise ValueError(
                f"this machine cannot run code for {kernel.target.cpu} ({kernel.target.triple});"
                " unset TFMINI_JIT_CPU"
            )
        self._imports = imports
        with LOCK:
            builder = llvm.JITLibraryBuilder().add_object_img(_cached_object_code(kernel))
            builder.add_current_process().export_symbol(kernel.symbol)
            for name, library in imports.items():
                builder.import_symbol(name, library.address)
            self._tracker = builder.link(_jit(), f"library{next(_library_numbers)}")
        self.address: int = self._tracker[kernel.symbol]


def object_code(kernel: Kernel) -> bytes:
    """Compiles `kernel`, without its callees, for its target, which need not be this machine."""
    with LOCK, llvm.create_context() as context, _optimized(kernel, context) as module:
        return bytes(_machine(kernel.target, kernel.optimize).emit_object(module))


def assembly(kernel: Kernel) -> str:
    """The machine code of `kernel`, for reading."""
    with LOCK, llvm.create_context() as context, _optimized(kernel, context) as module:
        return str(_machine(kernel.target, kernel.optimize).emit_assembly(module))


def _cached_object_code(kernel: Kernel) -> bytes:
    directory = cache_directory()
    if directory is None:
        return object_code(kernel)
    key = hashlib.sha256(f"{_RECIPE} {kernel.symbol}".encode()).hexdigest()[:40]
    code = _cache(directory).get(key)
    if code is None:
        code = object_code(kernel)
        _cache(directory).put(key, code)
    return code


def _optimized(kernel: Kernel, context: Any) -> Any:
    machine = _machine(kernel.target, kernel.optimize)
    module = llvm.parse_assembly(kernel.ir, context)
    module.triple, module.data_layout = kernel.target.triple, str(machine.target_data)
    module.verify()
    if kernel.optimize:
        # Kernels arrive vectorized and unrolled, so the standard pipelines would only add time.
        with (
            llvm.create_pipeline_tuning_options(1) as options,
            llvm.create_pass_builder(machine, options) as builder,
            llvm.create_new_module_pass_manager() as passes,
        ):
            passes.add_sroa_pass()
            passes.add_instruction_combine_pass()
            passes.add_simplify_cfg_pass()
            passes.run(module, builder)
    return module


@functools.cache
def _cache(directory: Path) -> ObjectCache:
    return ObjectCache(directory)


@functools.cache
def _machine(target: Target, optimize: bool) -> Any:
    llvm.initialize_all_targets()
    llvm.initialize_all_asmprinters()
    return llvm.Target.from_triple(target.triple).create_target_machine(
        target.cpu, target.features, opt=2 if optimize else 0, reloc="pic", codemodel="small"
    )


@functools.cache
def _jit() -> Any:
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    # JITLink keeps a kernel's code and constants together, as the small code model requires.
    return llvm.create_lljit_compiler(use_jit_link=True)
