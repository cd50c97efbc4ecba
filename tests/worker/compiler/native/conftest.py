import pytest

from tfmini_worker.compiler.native.target import named_target, runs_here

RUNNABLE = ["host", *(name for name in ("x86-64", "avx2") if runs_here(named_target(name)))]


@pytest.fixture(
    params=[pytest.param(name, marks=[pytest.mark.slow] * (name != "host")) for name in RUNNABLE]
)
def cpu(request, monkeypatch):
    """Runs a test for each instruction set that this machine has."""
    monkeypatch.setenv("TFMINI_JIT_CPU", request.param)
