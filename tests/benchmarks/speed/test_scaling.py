import subprocess
import sys

import pytest

from tests.support.launching import ROOT


@pytest.mark.slow
def test_a_step_costs_the_same_however_many_workers_there_are():
    command = [sys.executable, "-m", "benchmarks.speed.scaling", "1x2", "3x2"]
    lines = subprocess.check_output(command, cwd=ROOT, text=True).splitlines()[2:]
    dense, _, sparse, dense_of_3, synchronous_of_3, sparse_of_3 = (
        [float(cell.replace(",", "")) for cell in line.split("|")[4:6]] for line in lines
    )
    assert dense == pytest.approx(dense_of_3, rel=0.01)
    assert sparse == pytest.approx(sparse_of_3, rel=0.01)
    # The weights come and their gradients go, and of the table only the rows that were asked for.
    assert dense[1] == pytest.approx(2 * 4 * 256 * 256 * 4 / 1e3, rel=0.02)
    assert synchronous_of_3[1] == pytest.approx(dense[1], rel=0.01)
    assert sparse[1] == pytest.approx(2 * 256 * 64 * 4 / 1e3, rel=0.06)
