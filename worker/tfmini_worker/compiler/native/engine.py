"""Makes kernels callable from Python, sharing the code of equal ones while any user lives."""

from __future__ import annotations

import ctypes
import functools
import weakref
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from tfmini_worker.compiler.native.builder import Builder
from tfmini_worker.compiler.native.bundles import bundles_of
from tfmini_worker.compiler.native.cache import Bundle
from tfmini_worker.compiler.native.emitter import PARALLEL_FOR, Kernel
from tfmini_worker.compiler.native.float_mode import flushing_denormals
from tfmini_worker.compiler.native.linker import LOCK, Library, LinkedSymbol, NativeFunction
from tfmini_worker.compiler.native.pool import parallel_for
from tfmini_worker.compiler.native.target import Target, runs_here
from tfmini_worker.compiler.native.types import BYTES, I64, Type

_functions: weakref.WeakValueDictionary[str, NativeFunction] = weakref.WeakValueDictionary()


def load(kernel: Kernel) -> Callable[..., Any]:
    """Compiles `kernel` and all it calls, and returns `function(threads, *arguments)`.

    Pointers are passed as integers. A call releases the GIL, uses at most `threads` threads and
    flushes denormals. The code is freed when the function is.
    """
    entry = _entry(kernel.target, kernel.parameters, kernel.returns)
    code = link([kernel, entry])
    returns = None if kernel.returns is None else _c_type(kernel.returns)
    parameters = [ctypes.c_void_p, ctypes.c_int64, *map(_c_type, kernel.parameters)]
    native = ctypes.CFUNCTYPE(returns, *parameters)(code[entry.symbol].address)
    function = functools.partial(native, code[kernel.symbol].address)
    vars(function)["code"] = code
    return function


def link(kernels: Sequence[Kernel], max_threads: int = 1) -> dict[str, NativeFunction]:
    """Compiles kernels and all they call, for generated code to call by address. By symbol."""
    needed = _with_callees(kernels)
    if foreign := [kernel.target for kernel in needed if not runs_here(kernel.target)]:
        raise ValueError(
            f"this machine cannot run code for {foreign[0].cpu} ({foreign[0].triple});"
            " unset TFMINI_JIT_CPU"
        )
    with LOCK:
        linked = {x.symbol: function for x in needed if (function := _functions.get(x.symbol))}
    missing = [kernel for kernel in needed if kernel.symbol not in linked]
    bundles = bundles_of(missing, max_threads)
    for kernel in missing:
        if kernel.symbol not in linked:
            linked |= _link_bundle(bundles[kernel.symbol], missing, linked)
    with LOCK:
        _functions.update(linked)
    return linked


def _link_bundle(
    bundle: Bundle, wanted: Sequence[Kernel], linked: dict[str, NativeFunction]
) -> dict[str, NativeFunction]:
    """Those wanted kernels of the bundle that call only each other and what is linked."""
    ready: dict[str, Kernel] = {}
    for kernel in wanted:
        if kernel.symbol in bundle.symbols and kernel.symbol not in linked:
            callees = _with_callees(kernel.callees)
            if all(x.symbol in linked or x.symbol in ready for x in callees):
                ready[kernel.symbol] = kernel
    reached = _with_callees(ready.values())
    imports: dict[str, LinkedSymbol] = {
        x.symbol: linked[x.symbol] for x in reached if x.symbol not in bundle.symbols
    }
    if any(PARALLEL_FOR in kernel.ir for kernel in reached):
        imports[PARALLEL_FOR] = parallel_for()
    library = Library(bundle.code, ready, imports)
    return {symbol: NativeFunction(library, symbol) for symbol in ready}


def _with_callees(kernels: Iterable[Kernel]) -> list[Kernel]:
    """Each once, and after all that it calls."""
    found: dict[str, Kernel] = {}

    def visit(kernel: Kernel) -> None:
        if kernel.symbol not in found:
            for callee in kernel.callees:
                visit(callee)
            found[kernel.symbol] = kernel

    for kernel in kernels:
        visit(kernel)
    return list(found.values())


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
