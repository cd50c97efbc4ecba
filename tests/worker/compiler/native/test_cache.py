import os

import pytest

from tfmini_worker.compiler.native.cache import Bundle, ObjectCache

A, B = Bundle(("a",), b"some\ncode"), Bundle(("b",), b"other code")


def put(cache, directory, bundle):
    """Gives the file that it makes."""
    before = set(directory.iterdir())
    cache.put(bundle)
    (path,) = set(directory.iterdir()) - before
    return path


def test_entries_are_private_and_come_back(tmp_path):
    cache = ObjectCache(tmp_path / "cache")
    assert cache.get("a") is None
    cache.put(A)
    assert cache.get("a") == A
    assert all(path.stat().st_mode & 0o077 == 0 for path in tmp_path.rglob("*"))


@pytest.mark.parametrize("has_links", [True, False])
def test_a_bundle_is_found_by_each_of_its_symbols(tmp_path, monkeypatch, has_links):
    def refuse(*_):
        raise PermissionError

    if not has_links:
        monkeypatch.setattr(os, "link", refuse)
    cache, bundle = ObjectCache(tmp_path), Bundle(("a", "b", "c"), b"code")
    cache.put(bundle)
    assert [cache.get(symbol) for symbol in "abcd"] == [bundle, bundle, bundle, None]
    assert len({path.stat().st_ino for path in tmp_path.iterdir()}) == (1 if has_links else 3)


def test_versions_do_not_see_or_replace_each_other(tmp_path):
    old, new = ObjectCache(tmp_path, "1"), ObjectCache(tmp_path, "2")
    old.put(A)
    assert new.get("a") is None
    new.put(Bundle(("a",), b"new code"))
    assert old.get("a") == A


def test_truncated_and_misnamed_entries_are_ignored(tmp_path):
    cache = ObjectCache(tmp_path)
    a, b = (put(cache, tmp_path, bundle) for bundle in (A, B))
    b.write_bytes(a.read_bytes())
    a.write_bytes(a.read_bytes()[:-1])
    assert (cache.get("a"), cache.get("b")) == (None, None)


def test_what_others_may_write_is_not_used(tmp_path):
    cache = ObjectCache(tmp_path)
    path = put(cache, tmp_path, A)
    tmp_path.chmod(0o777)
    cache.put(B)
    assert cache.get("a") is None
    assert list(tmp_path.iterdir()) == [path]
    tmp_path.chmod(0o700)
    path.chmod(0o666)
    assert cache.get("a") is None


def test_the_least_recently_used_go_first_and_other_files_stay(tmp_path):
    (tmp_path / "notes.txt").write_text("mine")
    cache = ObjectCache(tmp_path, max_bytes=200_000)
    for number in range(60):
        os.utime(put(cache, tmp_path, Bundle((str(number),), bytes(10_000))), (number, number))
        assert cache.get("0") is not None
        assert sum(path.stat().st_size for path in tmp_path.iterdir()) <= 200_000
    assert cache.get("1") is None
    assert cache.get("59") is not None
    assert (tmp_path / "notes.txt").read_text() == "mine"
