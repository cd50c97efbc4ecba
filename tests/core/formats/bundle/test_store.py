import errno
import itertools
import os
import shutil

import numpy as np
import pytest

from tfmini_core import errors
from tfmini_core.formats.bundle import (
    BundleReader,
    BundleWriter,
    bundle_exists,
    bundle_files,
    merge_bundles,
    remove_bundle,
)


def save(prefix, version, shard_count):
    """Saves tensors "0" and "1", both equal to `version`."""
    parts = [f"{prefix}_temp/part-{shard}" for shard in range(2)] if shard_count == 2 else [prefix]
    for shard, part in enumerate(parts):
        with BundleWriter(part) as writer:
            for name in range(shard, 2, shard_count):
                writer.add(str(name), np.array(version))
    if shard_count == 2:
        merge_bundles(parts, prefix, remove_folders=True)


def version_of(prefix):
    reader = BundleReader(prefix)
    (version,) = {int(reader.read(name)) for name in "01"}
    return version


@pytest.mark.parametrize(("before", "after"), list(itertools.product([1, 2], repeat=2)))
@pytest.mark.parametrize("skew", [0, 3600])
def test_kill_at_any_rename_leaves_one_whole_version(tmp_path, monkeypatch, before, after, skew):
    live = tmp_path / "live"
    save(live / "m", 1, before)
    os.utime(live / "m.index", (os.path.getmtime(live / "m.index") + skew,) * 2)
    snapshots = []
    replace = os.replace

    def snapshot_and_replace(source, target):
        snapshots.append(shutil.copytree(live, tmp_path / str(len(snapshots))))
        replace(source, target)

    with monkeypatch.context() as patch:
        patch.setattr(os, "replace", snapshot_and_replace)
        save(live / "m", 2, after)
    assert len(os.listdir(live)) == after + 1

    versions = [version_of(folder / "m") for folder in snapshots]
    assert versions == sorted(versions) and set(versions) == {1, 2}
    for folder in snapshots:
        save(folder / "m", 3, after)
        assert version_of(folder / "m") == 3
        assert sorted(os.listdir(folder)) == sorted(os.listdir(live))


@pytest.mark.parametrize("failing", [0, 1])
def test_rename_that_fails_before_the_commit_is_undone(tmp_path, monkeypatch, failing):
    save(tmp_path / "m", 1, 1)
    calls = itertools.count()
    replace = os.replace

    def replace_or_fail(source, target):
        if next(calls) == failing:
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        replace(source, target)

    monkeypatch.setattr(os, "replace", replace_or_fail)
    with pytest.raises(errors.ResourceExhaustedError, match="No space left"):
        save(tmp_path / "m", 2, 1)
    assert sorted(os.listdir(tmp_path)) == ["m.data-00000-of-00001", "m.index"]
    assert version_of(tmp_path / "m") == 1


def test_paths_are_literal(tmp_path):
    folder = tmp_path / "run[3]"
    names = ["net[a]", "neta", "net*", "net[a]-1", "net[a].index", "x.pending"]
    for version, name in enumerate(names):
        save(folder / name, version, 1)
    assert len(bundle_files(folder / "net[a]")) == 2
    remove_bundle(folder / "net[a]")
    assert not bundle_exists(folder / "net[a]")
    assert [version_of(folder / name) for name in names[1:]] == [1, 2, 3, 4, 5]


@pytest.mark.parametrize("shard_count", [1, 2])
def test_a_power_cut_cannot_keep_a_name_and_lose_what_it_promises(
    tmp_path, monkeypatch, shard_count
):
    save(tmp_path / "m", 1, shard_count)
    synced, unsynced_names = set(), []
    replace = os.replace

    def note_sync(descriptor):
        status = os.fstat(descriptor)
        synced.add((status.st_ino, status.st_size))
        if status.st_ino == tmp_path.stat().st_ino:
            unsynced_names.clear()

    def check_and_replace(source, target):
        status = os.stat(source)
        assert (status.st_ino, status.st_size) in synced, f"{target} is named before it is synced"
        if os.path.dirname(target) == str(tmp_path):
            assert not (".index" in target and unsynced_names), f"{target} may overtake its shards"
            assert not any(".index" in name for name in unsynced_names), "the commit may be lost"
            unsynced_names.append(target)
        replace(source, target)

    monkeypatch.setattr(os, "fsync", note_sync)
    monkeypatch.setattr(os, "replace", check_and_replace)
    save(tmp_path / "m", 2, shard_count)
    assert not unsynced_names and version_of(tmp_path / "m") == 2
