import re
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import pytest

from tfmini.cli.processes import Ports

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", ROOT / "CONTRIBUTING.md", *sorted((ROOT / "docs").glob("*.md"))]


def blocks(page):
    return re.findall(r"^```python\n(.*?)^```", page.read_text(), re.S | re.M)


@pytest.mark.parametrize("name", ["README.md", "docs/tutorial.md", "docs/architecture.md"])
def test_a_page_that_is_one_program_runs(name, tmp_path):
    program = "\n".join(blocks(ROOT / name))
    with closing(Ports()) as ports:
        for shown in ("127.0.0.1:2222", "127.0.0.1:2223"):
            program = program.replace(shown, str(ports.reserve()))
        (tmp_path / "page.py").write_text(program)
        command = [sys.executable, "page.py"]
        done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert program
    assert done.returncode == 0, done.stderr


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            titles = re.findall(r"^#+ (.*)", target.read_text(), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", t).lower().replace(" ", "-") for t in titles]
