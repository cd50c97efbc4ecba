"""Makes kernels callable from Python, sharing the code of equal ones while any user lives."""

from __future__ import annotations

import ctypes
import functools
import weakref
from collections.abc import Callable
from typing import Any

from tfmini_worker.compiler.native.builder import PARALLEL_FOR, Builder
from tfmini_worker.compiler.native.emitter import Kernel
from tfmini_worker.compiler.native.float_mode import flushing_denormals
from tfmini_worker.compiler.native.linker import LOCK, Library
from tfmini_worker.compiler.native.pool import pool_library
from tfmini_worker.compiler.native.target import Target
from tfmini_worker.compiler.native.types import BYTES, I64, Type

_libraries: weakref.WeakValueDictionary[str, Library] = weakref.WeakValueDictionary()


def load(kernel: Kernel) -> Callable[..., Any]:
    """Compiles `kernel` and all it calls, and returns `function(threads, *arguments)`.

    Pointers are passed as integers. A call releases the GIL, uses at most `threads` threads and
    flushes denormals. The code is freed when the function is.
    """
    library = link(kernel)
    entry = link(_entry(kernel.target, kernel.parameters, kernel.returns))
    returns = None if kernel.returns is None else _c_type(kernel.returns)
    parameters = [ctypes.c_void_p, ctypes.c_int64, *map(_c_type, kernel.parameters)]
    native = ctypes.CFUNCTYPE(returns, *parameters)(entry.address)
    function = functools.partial(native, library.address)
    vars(function)["libraries"] = (library, entry)
    return function


def link(kernel: Kernel) -> Library:
    """Compiles `kernel` and all it calls, for other generated code to call by address."""
    library = _libraries.get(kernel.symbol)
    if library is not None:
        return library
    imports = {callee.symbol: link(callee) for callee in kernel.callees}
    with LOCK:  # held for one kernel at a time, so a fork or another region never waits long
        library = _libraries.get(kernel.symbol)
        if library is None:
            if PARALLEL_FOR in kernel.ir:
                imports[PARALLEL_FOR] = pool_library()
            library = _libraries[kernel.symbol] = Library(kernel, imports)
        return library


@functools.cache
def _entry(target: Target, parameters: tuple[Type, ...], returns: Type | None) -> Kernel:
    """Calls the kernel whose address comes first, where other kernels take their thread limit."""
    f = Builder([I64, *parameters], returns, target=target)
    callee, result = f.cast(f.threads, BYTES), None
    with flushing_denormals(f):
        call = f"call {returns or 'void'} {f.ref(callee)}({', '.join(map(f.typed, f.arguments))})"
        if returns is None:
            f.do(call)
        else:
            result = f.emit(returns, call)
    return f.finish(result)


def _c_type(type: Type) -> Any:
    if type.kind == "pointer":
        return ctypes.c_void_p
    if type.is_float:
        return ctypes.c_float if type.bits == 32 else ctypes.c_double
    if type.kind == "bool" or type.lanes > 1:
        raise TypeError(f"{type} cannot cross between Python and a kernel; use an integer")
    return getattr(ctypes, f"c_{type.kind}{type.bits}")
