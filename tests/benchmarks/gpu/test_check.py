import os
import subprocess
import sys

import pytest

from benchmarks.gpu import report
from tests.support.launching import ROOT


def check(*arguments, python=(sys.executable,), **environment):
    command = [*python, "-m", "benchmarks.gpu", *arguments]
    return subprocess.run(
        command, cwd=ROOT, env=os.environ | environment, capture_output=True, text=True
    )


@pytest.mark.slow
def test_a_short_rehearsal():
    only = "op/matmul$|model/checkpoint|fault/bad_index|time/mlp"
    done = check("--only", only, TFMINI_GPU="simulate")
    assert done.returncode == 0, done.stdout + done.stderr
    assert "3 of 3 checks passed" in done.stdout
    [row] = [line for line in done.stdout.splitlines() if line.startswith("| `mlp`")]
    assert "x, not a GPU's" in row


def test_missing_packages_are_named_with_the_fix():
    done = check(python=(sys.executable, "-S"), PYTHONPATH="")
    assert done.returncode == 2
    assert "google-crc32c" in done.stderr
    assert "PYTHONPATH=site make gpu-check" in done.stderr


@pytest.mark.parametrize(
    ("losses", "cell", "faults"),
    [
        ([2.0, 1.001], "0.50x, MISSED", 0),
        ([2.001, 1.0], "LOSS DIFFERS", 1),
        ([2.0, 1.1], "LOSS DIFFERS", 1),
        ([2.0, float("nan")], "LOSS DIFFERS", 1),
        (None, "| - |", 1),
    ],
)
def test_a_wrong_or_missing_result_fails_and_a_slow_one_does_not(losses, cell, faults):
    ours = {"step_s": 2e-3, "losses": [2.0, 1.0], "batch": 8}
    theirs = losses and {"step_s": 1e-3, "losses": losses, "version": "1"}
    results = {"mlp": {"tfmini": ours, "JAX": theirs}}
    assert cell in report.table(results, is_simulated=False)
    assert len(report.faults(results)) == faults
