import subprocess
import sys
from pathlib import Path

import pytest


@pytest.mark.slow
def test_it_learns_with_its_tables_on_two_ps_tasks():
    script = Path(__file__).parents[2] / "examples/wide_and_deep.py"
    lines = subprocess.check_output([sys.executable, script], text=True, timeout=240).splitlines()
    assert [line.split()[-1] for line in lines[:4]] == ["/job:ps/task:0", "/job:ps/task:1"] * 2
    assert float(lines[-1].split()[-1]) > 0.88
