import gc
import threading
import weakref

import numpy as np
import pytest

from tfmini_worker.compiler.native import bundles, linker
from tfmini_worker.compiler.native.builder import Builder
from tfmini_worker.compiler.native.engine import link, load
from tfmini_worker.compiler.native.types import F32, F64


def scaling(factor):
    f = Builder([F64], F64)
    return f.finish(f.arguments[0] * factor)


def calling(*kernels):
    f = Builder([F64], F64)
    value = f.arguments[0]
    for kernel in kernels:
        value = f.call(kernel, value)
    return f.finish(value)


@pytest.fixture
def compiled(monkeypatch, tmp_path):
    """The symbols that LLVM compiles from here on, starting from an empty disk cache."""
    symbols, original = [], linker.object_code
    monkeypatch.setenv("TFMINI_CACHE_DIR", str(tmp_path / "cache"))

    def object_code(*kernels):
        symbols.extend(kernel.symbol for kernel in kernels)
        return original(*kernels)

    monkeypatch.setattr(linker, "object_code", object_code)
    return symbols


def test_equal_kernels_compile_once_even_with_no_disk_cache(compiled, tmp_path):
    (tmp_path / "cache").write_text("a file is in the way")
    first, second = load(calling(scaling(3.0), scaling(3.0))), load(calling(scaling(3.0)))
    assert (first(1, 2.0), second(1, 2.0)) == (18.0, 6.0)
    assert compiled.count(scaling(3.0).symbol) == 1


def test_code_is_freed_with_its_last_user_and_then_comes_from_disk(compiled):
    function = load(scaling(5.0))
    library = weakref.ref(function.code[scaling(5.0).symbol].library)
    caller = load(calling(scaling(5.0)))
    del function
    gc.collect()
    assert caller(1, 2.0) == 10.0
    del caller
    gc.collect()
    assert library() is None
    assert load(scaling(5.0))(1, 3.0) == 15.0
    assert compiled.count(scaling(5.0).symbol) == 1


def test_a_kernel_comes_from_a_bundle_whose_other_kernels_lack_their_callees(compiled):
    elsewhere = link([scaling(11.0)])
    link([calling(scaling(11.0)), scaling(12.0)])
    del elsewhere
    gc.collect()
    assert load(scaling(12.0))(1, 2.0) == 24.0
    assert compiled.count(scaling(12.0).symbol) == 1


def test_bundles_may_call_each_other(compiled):
    a, b = scaling(13.0), scaling(14.0)
    bundles.bundle_of(a, calling(b))
    bundles.bundle_of(b, calling(a))
    assert load(calling(calling(a), calling(b)))(1, 1.0) == 13.0 * 14.0
    assert [compiled.count(x.symbol) for x in (a, b, calling(a), calling(b))] == [1] * 4


def test_many_kernels_take_a_few_bundles_on_several_threads(compiled, monkeypatch):
    both_began, sizes, original = threading.Barrier(2, timeout=60), {}, linker.object_code

    def object_code(*kernels):
        if threading.get_ident() not in sizes:
            both_began.wait()
        sizes.setdefault(threading.get_ident(), []).append(len(kernels))
        return original(*kernels)

    kernels = [calling(scaling(100.0 + number)) for number in range(200)]
    with monkeypatch.context() as patch:
        patch.setattr(linker, "object_code", object_code)
        code = link(kernels, max_threads=2)
    assert len(code) == sum(map(sum, sizes.values())) == 400
    assert sum(map(len, sizes.values())) < 20
    assert [load(kernel)(1, 1.0) for kernel in kernels] == list(range(100, 300))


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
