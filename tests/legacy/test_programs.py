"""Whole programs, written as TensorFlow 1.x's users wrote them, print what TensorFlow prints."""

import json
import re
import subprocess
import sys
from importlib import resources
from pathlib import Path

import numpy as np
import pytest

from tests.support.oracle import require

HERE = Path(__file__).parent
# TensorFlow's servers listen on every interface, so that one runs in a private network.
LOCAL = sorted({path.stem for path in (HERE / "programs").glob("*.py")} - {"distributed"})
NUMBER = re.compile(r"-?\d+\.?\d*(?:e[-+]?\d+)?")


def outputs(runner, names, folder, mnist_files, prefix=()):
    for name in names:
        (folder / name / "MNIST_data").mkdir(parents=True)
        for file, content in mnist_files.items():
            (folder / name / "MNIST_data" / file).write_bytes(content)
    programs = [HERE / "programs" / f"{name}.py" for name in names]
    command = [*prefix, sys.executable, HERE / runner, folder, *programs]
    done = subprocess.run(command, capture_output=True, text=True, timeout=420)
    assert done.returncode == 0, done.stderr
    print(done.stderr)  # shown if a comparison fails
    return {name: (folder / f"{name}.txt").read_text() for name in names}


def assert_prints_alike(ours, theirs):
    def words(text):
        return re.sub(r"\s", "", NUMBER.sub("#", text))

    assert words(ours) == words(theirs)
    got, want = (np.array(NUMBER.findall(text), float) for text in (ours, theirs))
    assert len(want) >= 5
    np.testing.assert_allclose(got, want, rtol=5e-4, atol=1.1e-4)


@pytest.fixture(scope="module")
def theirs(tmp_path_factory, mnist_files):
    require("tensorboard")
    return outputs("on_tensorflow.py", LOCAL, tmp_path_factory.mktemp("theirs"), mnist_files)


@pytest.fixture(scope="module")
def ours(tmp_path_factory, mnist_files):
    return outputs("on_tfmini.py", LOCAL, tmp_path_factory.mktemp("ours"), mnist_files)


@pytest.mark.slow
@pytest.mark.timeout(900)
@pytest.mark.parametrize("name", LOCAL)
def test_prints_tensorflows_numbers(name, ours, theirs):
    assert_prints_alike(ours[name], theirs[name])


@pytest.mark.root
def test_distributed_program_prints_tensorflows_numbers(tmp_path, mnist_files):
    private = [HERE.parents[1] / "scripts" / "loopback-only"]
    ours, theirs = (
        outputs(runner, ["distributed"], tmp_path / runner, mnist_files, private)["distributed"]
        for runner in ("on_tfmini.py", "on_tensorflow.py")
    )
    assert_prints_alike(ours, theirs)


def test_the_2018_script_prints_the_published_rows(run):
    published = json.loads(
        resources.files("tfmini_tools.cli").joinpath("regression.json").read_text()
    )
    done = run((HERE / "programs/linear_regression.py").read_text())
    rows = [NUMBER.findall(line) for line in done.stdout.splitlines()]
    np.testing.assert_allclose(np.array(rows, float), published["rows"], atol=1.01e-4)
