import json
import subprocess
import sys

import pytest

from tests.support.launching import ROOT

FUZZER = [sys.executable, "-m", "benchmarks.fuzz"]


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="it watches its tasks through /proc")
def test_a_short_seeded_run_finds_nothing():
    command = [*FUZZER, "--requests=1500", "--seed=0"]
    report = json.loads(subprocess.run(command, cwd=ROOT, stdout=subprocess.PIPE).stdout)
    assert report["findings"] == []
    assert report["requests"] >= 1500
    assert min(report["outcomes"]["OK"], report["outcomes"]["InvalidArgumentError"]) > 100
    assert report["op types"] > 150


@pytest.mark.slow
def test_random_programs_whose_shapes_change():
    command = [*FUZZER, "--programs=150", "--seed=1000"]
    report = json.loads(subprocess.run(command, cwd=ROOT, stdout=subprocess.PIPE).stdout)
    assert (report["findings"], report["programs"]) == ([], 150)
    assert report["compiled runs"] > report["runs"] / 2
