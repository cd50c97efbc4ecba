import subprocess
import sys

import pytest
from click.testing import CliRunner

from tfmini_tools.cli import main


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "train.py").write_text("import sys; print(sys.argv[1:])")
    (tmp_path / "old.py").write_text("x = 1\nprint x")
    (tmp_path / "book.ipynb").write_text('{"cells": []}')
    (tmp_path / "data").mkdir()


@pytest.mark.parametrize(
    ("line", "last_words"),
    [
        ("run trian.py", "no such file; did you mean 'train.py'?"),
        ("profile train", "no such file; did you mean 'train.py'?"),
        ("debug absent.py", "there is no such file"),
        ("run data", "name a script in it"),
        ("run -m train.py", "leave it out for a file"),
        ("run book.ipynb", "`jupyter nbconvert --to script`"),
        ("launch old.py", "with 2to3 or futurize"),
        ("run --steps=3 train.py", "The script's own options go after its name."),
        ("launch --worker 3 train.py", "--workers"),
    ],
)
def test_a_mistake_is_named_before_anything_runs(line, last_words):
    result = CliRunner().invoke(main, line)
    assert result.exit_code == 2
    assert last_words in result.output.splitlines()[-1]


def test_a_notebook_is_not_called_clean():
    result = CliRunner().invoke(main, "check book.ipynb")
    assert result.exit_code == 1
    assert "it is a notebook" in result.output


@pytest.mark.parametrize("defines_it", [False, True])
def test_an_option_after_the_script_goes_to_it_with_a_note(tmp_path, defines_it):
    if defines_it:
        (tmp_path / "train.py").write_text("import sys; print(sys.argv[1:]); '--dump'")
    command = [sys.executable, "-m", "tfmini", "debug", "train.py", "--dump=runs"]
    done = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, text=True)
    assert done.stdout == "['--dump=runs']\n"
    assert ("put it before train.py" in done.stderr) != defines_it


@pytest.mark.parametrize(
    ("source", "note"),
    [
        ("pass", "each task will run all of it alone"),
        ("flags = ['job_name']", "you may want --classic-flags"),
        ("import os; os.environ['TF_CONFIG']", None),
    ],
)
def test_launch_says_when_a_script_will_not_learn_its_place(tmp_path, source, note):
    (tmp_path / "train.py").write_text(source)
    command = [sys.executable, "-m", "tfmini", "launch", "--workers=1", "--ps=0", "train.py"]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0
    assert note in done.stderr if note else "TF_CONFIG" not in done.stderr
