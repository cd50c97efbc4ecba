import os

from tfmini_worker.compiler.native.cache import ObjectCache


def test_entries_are_private_and_come_back(tmp_path):
    cache = ObjectCache(tmp_path / "cache")
    assert cache.get("a") is None
    cache.put("a", b"code")
    assert cache.get("a") == b"code"
    assert all(path.stat().st_mode & 0o077 == 0 for path in tmp_path.rglob("*"))


def test_truncated_and_misnamed_entries_are_ignored(tmp_path):
    cache = ObjectCache(tmp_path)
    cache.put("a", b"code")
    entry = (tmp_path / "a.kernel").read_bytes()
    (tmp_path / "b.kernel").write_bytes(entry)
    (tmp_path / "a.kernel").write_bytes(entry[:-1])
    assert (cache.get("a"), cache.get("b")) == (None, None)


def test_what_others_may_write_is_not_used(tmp_path):
    cache = ObjectCache(tmp_path)
    cache.put("a", b"code")
    tmp_path.chmod(0o777)
    cache.put("b", b"code")
    assert cache.get("a") is None
    assert [path.name for path in tmp_path.iterdir()] == ["a.kernel"]
    tmp_path.chmod(0o700)
    (tmp_path / "a.kernel").chmod(0o666)
    assert cache.get("a") is None


def test_the_least_recently_used_go_first_and_other_files_stay(tmp_path):
    (tmp_path / "notes.txt").write_text("mine")
    cache = ObjectCache(tmp_path, max_bytes=200_000)
    for number in range(60):
        cache.put(str(number), bytes(10_000))
        os.utime(tmp_path / f"{number}.kernel", (number, number))
        assert cache.get("0") is not None
        assert sum(path.stat().st_size for path in tmp_path.iterdir()) <= 200_000
    assert cache.get("1") is None
    assert cache.get("59") is not None
    assert (tmp_path / "notes.txt").read_text() == "mine"
