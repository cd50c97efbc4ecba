import subprocess
import sys

import numpy as np
import pytest

from benchmarks.chaos import invariants
from tests.support.launching import ROOT


def run(module, *arguments):
    command = [sys.executable, "-m", module, *arguments]
    done = subprocess.run(
        command, cwd=ROOT, capture_output=True, text=True, timeout=600, check=False
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.mark.slow
def test_a_short_chaos_run():
    assert "Passed: 15 faults" in run("benchmarks.chaos", "--faults", "15")


@pytest.mark.slow
def test_the_recovery_benchmark_runs():
    assert run("benchmarks.chaos.recovery", "--kills", "1").count("median") == 2


@pytest.mark.parametrize(
    ("tally", "stale_writes", "restores", "violation"),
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
def test_the_asynchronous_invariant_can_fail(tally, stale_writes, restores, violation):
    events = [
        {"kind": "step", "attempt": 0, "began": 1, "time": 2},
        {"kind": "saved", "stamp": 2.5, "time": 3},
        {"kind": "step", "attempt": 1, "began": 3, "time": 4},
        *({"kind": "restored", "stamp": stamp, "time": 5} for stamp in restores),
    ]
    values = {
        "saved_at": 6,
        "tally0": np.ones(2),
        "tally1": np.array(tally),
        "stale_writes0": 0,
        "stale_writes1": stale_writes,
    }
    found = invariants.find_violation(invariants.MODES["async"], values.get, events)
    assert found is None if violation is None else violation in found


def test_the_synchronous_invariant_can_fail():
    mode = invariants.MODES["sync"]
    values = {"global_step": 9, **invariants._expected(mode, 9)}
    assert invariants.find_violation(mode, values.get, []) is None
    values["weights1"] = invariants._expected(mode, 10)["weights1"]
    assert "weights1" in invariants.find_violation(mode, values.get, [])
