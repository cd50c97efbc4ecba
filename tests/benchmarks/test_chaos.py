import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

BENCHMARKS = Path(__file__).parents[2] / "benchmarks"


def run(script, *arguments):
    command = [sys.executable, BENCHMARKS / script, *arguments]
    done = subprocess.run(command, capture_output=True, text=True, timeout=600, check=False)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.mark.slow
def test_a_short_chaos_run():
    assert "Passed: 15 faults" in run("chaos.py", "--faults", "15")


@pytest.mark.slow
def test_the_recovery_benchmark_runs():
    assert run("recovery.py", "--kills", "1").count("median") == 2


@pytest.fixture
def models(monkeypatch):
    monkeypatch.syspath_prepend(BENCHMARKS)
    return __import__("chaos_models")


@pytest.mark.parametrize(
    ("ledger", "strays", "restores", "fault"),
    [
        ([1, 1], 0, [], None),
        ([1, 2], 0, [], "twice"),
        ([1, 0], 0, [], "lost the updates"),
        ([1, 0], 0, [2.5], None),
        ([0, 0], 0, [2.5], "lost the updates"),
        ([1, 1], 1, [], "from before a restore"),
        ([0, 0], 0, [0.0], "past the newest checkpoint"),
    ],
)
def test_the_asynchronous_invariant_can_fail(models, ledger, strays, restores, fault):
    events = [
        {"kind": "step", "ticket": 0, "began": 1, "time": 2},
        {"kind": "saved", "stamp": 2.5, "time": 3},
        {"kind": "step", "ticket": 1, "began": 3, "time": 4},
        *({"kind": "rolled_back", "stamp": stamp, "time": 5} for stamp in restores),
    ]
    values = {
        "saved_at": 6,
        "ledger0": np.ones(2),
        "ledger1": np.array(ledger),
        "strays0": 0,
        "strays1": strays,
    }
    found = models.find_fault(models.MODES["async"], values.get, events)
    assert found is None if fault is None else fault in found


def test_the_synchronous_invariant_can_fail(models):
    mode = models.MODES["sync"]
    values = {"global_step": 9, **models._expected(mode, 9)}
    assert models.find_fault(mode, values.get, []) is None
    values["weights1"] = models._expected(mode, 10)["weights1"]
    assert "weights1" in models.find_fault(mode, values.get, [])
