import pytest

from tfmini_core.formats.patterns import matching_paths

NAMES = r"p0 p1 pA p- p! p^ p] p[ p* p\ .dot sub/a sub/deep/b .hidden/a q[1]/a"
PATTERNS = r"""
    * ./* d/* d/p? d/?dot d/*/ d/*/a d/**/* d/*/*/? d/sub d/none d/none/* d/p0/* d/*/../p0
    d/p[01] d/p[^0] d/p[!0] d/p[0-9A-Z] d/p[1-0] d/p[0-] d/p[]] d/p[\]] d/p[ d/p[[:digit:]]
    d/p\[ d/p\* d/p\ d/p\\ d/su\b/a d/q[1]/a d/q\[1\]/* d/p{0,1} d/sub/../p[01] d/sub[/]a
"""


@pytest.fixture(autouse=True)
def tree(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in NAMES.split():
        path = tmp_path / "d" / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.touch()
    (tmp_path / "d" / "link").symlink_to("sub")
    (tmp_path / "d" / "loop").symlink_to("loop")


def test_negation_escapes_and_dot_files():
    assert matching_paths("d/p[^!-0A-^]") == ["d/p1"]
    assert matching_paths(r"d/p\*") == ["d/p*"]
    assert matching_paths("d/*t") == ["d/.dot"]


def test_matches_are_tensorflows(tensorflow, tmp_path):
    patterns = [*PATTERNS.split(), f"{tmp_path}/d/p?", f"file://{tmp_path}/d/*/a"]
    expected = {pattern: sorted(tensorflow.gfile.Glob(pattern)) for pattern in patterns}
    assert {pattern: matching_paths(pattern) for pattern in patterns} == expected
