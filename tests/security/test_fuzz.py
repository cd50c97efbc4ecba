import json
import subprocess
import sys
from pathlib import Path

import pytest

FUZZER = Path(__file__).parents[2] / "benchmarks" / "fuzz.py"


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="it watches its tasks through /proc")
def test_a_short_seeded_run_finds_nothing():
    command = [sys.executable, FUZZER, "--requests=1500", "--seed=0"]
    report = json.loads(subprocess.run(command, stdout=subprocess.PIPE, check=False).stdout)
    assert report["findings"] == []
    assert report["requests"] >= 1500
    assert min(report["outcomes"]["OK"], report["outcomes"]["InvalidArgumentError"]) > 100
    assert report["op types"] > 150


@pytest.mark.slow
def test_random_programs_whose_shapes_change():
    command = [sys.executable, FUZZER, "--programs=150", "--seed=1000"]
    report = json.loads(subprocess.run(command, stdout=subprocess.PIPE, check=False).stdout)
    assert (report["findings"], report["programs"]) == ([], 150)
    assert report["compiled runs"] > report["runs"] / 2
