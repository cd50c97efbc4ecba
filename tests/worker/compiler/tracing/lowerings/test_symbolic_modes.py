"""The ops' tests again, in the symbolic modes that `check_op` has no time for in every run."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[5]


@pytest.mark.slow
@pytest.mark.timeout(900)
@pytest.mark.parametrize("mode", ["shared", "alone"])
def test_the_ops(mode):
    folders = "ops/dense", "ops/sparse", "library/nn", "worker/compiler/tracing/lowerings"
    command = [sys.executable, "-m", "pytest", "-q", "-m", "not slow", "-p", "no:cacheprovider"]
    command += [f"tests/{folder}" for folder in folders]
    subprocess.run(command, cwd=ROOT, env={**os.environ, "SYMBOLIC_ONLY": mode}, check=True)
