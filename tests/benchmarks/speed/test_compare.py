import shutil

import pytest

from benchmarks.checkouts import ROOT, source_folders
from benchmarks.speed.compare import tfmini_side

ONE_STEP = ["linear", "--first=1"]


@pytest.fixture
def baseline(tmp_path, monkeypatch):
    """A copy of the client, with benchmarks that must not run. We work from our own root."""
    monkeypatch.chdir(ROOT)
    shutil.copytree(ROOT / "tfmini", tmp_path / "tfmini")
    (tmp_path / "benchmarks").mkdir()
    (tmp_path / "benchmarks/__init__.py").write_text("raise SystemExit('the wrong benchmarks')")
    return tmp_path


def test_a_baseline_runs_its_own_tfmini_under_our_benchmarks(baseline):
    for folder in source_folders(ROOT)[1:]:
        (baseline / folder.name).symlink_to(folder)
    with (baseline / "tfmini/__init__.py").open("a") as source:
        source.write(f"open({str(baseline / 'imported')!r}, 'w').close()\n")
    assert tfmini_side(ONE_STEP, {}, baseline).run()["loss"] > 0
    assert (baseline / "imported").exists()


def test_a_baseline_that_borrows_an_installed_package_is_refused(baseline):
    with pytest.raises(SystemExit, match=rf"tfmini_\w+ was imported from .* not from {baseline}"):
        tfmini_side(ONE_STEP, {}, baseline).run()
