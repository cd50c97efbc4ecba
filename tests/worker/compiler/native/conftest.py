from dataclasses import replace

import pytest

from tfmini_worker.compiler.native import splitting, target

# Any host can run the tiles of another CPU, as LLVM splits vectors that are too wide.
IMITATED = {"like-avx512": (64, 32, 48), "like-neon": (16, 32, 3)}  # vector bytes, registers, cores
RUNNABLE = [name for name in ("x86-64", "avx2") if target.runs_here(target.named_target(name))]
OTHERS = [pytest.param(name, marks=pytest.mark.slow) for name in (*RUNNABLE, *IMITATED)]


@pytest.fixture(params=["host", *OTHERS])
def cpu(request, monkeypatch):
    """Runs a test for each instruction set that this machine has or can imitate."""
    monkeypatch.setenv("TFMINI_JIT_CPU", request.param)
    if request.param in IMITATED:
        vector_bytes, registers, cores = IMITATED[request.param]
        named = target.named_target
        imitation = replace(named("host"), vector_bytes=vector_bytes, registers=registers)
        monkeypatch.setattr(
            target, "named_target", lambda name: imitation if name in IMITATED else named(name)
        )
        monkeypatch.setenv("TFMINI_THREADS", str(cores))
    splitting.cores.cache_clear()
    yield
    splitting.cores.cache_clear()
