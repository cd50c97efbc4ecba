import gc
import weakref

import numpy as np
import pytest

from tfmini_worker.compiler.native import linker
from tfmini_worker.compiler.native.builder import Builder
from tfmini_worker.compiler.native.engine import load
from tfmini_worker.compiler.native.types import F32, F64


def scaling(factor):
    f = Builder([F64], F64)
    return f.finish(f.arguments[0] * factor)


def calling(*kernels):
    f = Builder([F64], F64, optimize=False)
    value = f.arguments[0]
    for kernel in kernels:
        value = f.call(kernel, value)
    return f.finish(value)


@pytest.fixture
def compiled(monkeypatch, tmp_path):
    """The symbols that LLVM compiles from here on, starting from an empty disk cache."""
    symbols, original = [], linker.object_code
    monkeypatch.setenv("TFMINI_CACHE_DIR", str(tmp_path / "cache"))
    monkeypatch.setattr(linker, "object_code", lambda k: symbols.append(k.symbol) or original(k))
    return symbols


def test_equal_kernels_compile_once_even_with_no_disk_cache(compiled, tmp_path):
    (tmp_path / "cache").write_text("a file is in the way")
    first, second = load(calling(scaling(3.0), scaling(3.0))), load(calling(scaling(3.0)))
    assert (first(1, 2.0), second(1, 2.0)) == (18.0, 6.0)
    assert compiled.count(scaling(3.0).symbol) == 1


def test_code_is_freed_with_its_last_user_and_then_comes_from_disk(compiled):
    function = load(scaling(5.0))
    library, caller = weakref.ref(function.libraries[0]), load(calling(scaling(5.0)))
    del function
    gc.collect()
    assert caller(1, 2.0) == 10.0
    del caller
    gc.collect()
    assert library() is None
    assert load(scaling(5.0))(1, 3.0) == 15.0
    assert compiled.count(scaling(5.0).symbol) == 1


def test_a_damaged_cache_costs_only_a_compilation(compiled, tmp_path):
    load(scaling(7.0))
    gc.collect()
    for path in (tmp_path / "cache").iterdir():
        path.write_bytes(path.read_bytes()[:-40] + bytes(range(40)))
    assert load(scaling(7.0))(1, 2.0) == 14.0
    assert compiled.count(scaling(7.0).symbol) == 2


def test_denormals_are_flushed_on_every_thread_and_only_during_the_call():
    f = Builder([F32.pointer])
    with f.parallel(1 << 20) as i:
        f.store(f.load(f.arguments[0] + i) * 0.25, f.arguments[0] + i)
    smallest_normal = np.finfo(np.float32).tiny
    numbers = np.full(1 << 20, smallest_normal)
    load(f.finish())(4, numbers.ctypes.data)
    assert not numbers.view(np.int32).any()
    assert smallest_normal * np.float32(0.25) > 0
