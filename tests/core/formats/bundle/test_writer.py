import os

import numpy as np
import pytest

from tests.support.files import file_size_limit
from tfmini_core import dtypes, errors
from tfmini_core.formats import crc
from tfmini_core.formats.bundle import BundleReader, BundleWriter, TensorSlice, merge_bundles

HALF = TensorSlice.parse("4 0,2")


def save(prefix, *items):
    with BundleWriter(prefix) as writer:
        for item in items:
            writer.add(*item)


def test_full_volume_keeps_the_old_bundle_and_leaves_nothing(tmp_path):
    prefix = tmp_path / "m"
    save(prefix, ("w", np.array(1)))
    before = sorted(os.listdir(tmp_path))
    for item in [("w", np.ones(100_000)), ("w" * 2000, np.array(2))]:  # data, then index, too big
        with pytest.raises(errors.ResourceExhaustedError) as raised, file_size_limit(1000):
            save(prefix, item)
        assert str(prefix) in raised.value.message and "File too large" in raised.value.message
        assert sorted(os.listdir(tmp_path)) == before
        assert BundleReader(prefix).read("w") == 1
    save(prefix, ("w", np.array(3)))
    assert BundleReader(prefix).read("w") == 3


def test_saving_verifying_and_slicing_hold_no_second_copy(tmp_path, memory_limit):
    value = np.ones((1 << 13, 1 << 10))
    with memory_limit(value.nbytes // 3):
        save(tmp_path / "m", ("w", value))
        BundleReader(tmp_path / "m").verify()
        assert BundleReader(tmp_path / "m").read("w", TensorSlice.parse("8192 1024 5,2:-")).all()


def test_value_that_changes_during_the_save_still_verifies(tmp_path, monkeypatch):
    value = np.zeros(1 << 20)
    extend = crc.extend

    def extend_and_train(checksum, data):
        checksum = extend(checksum, data)
        value[:] += 1
        return checksum

    monkeypatch.setattr(crc, "extend", extend_and_train)
    save(tmp_path / "m", ("w", value))
    assert set(BundleReader(tmp_path / "m").read("w")) == {0, 1}


@pytest.mark.parametrize(
    ("items", "cause"),
    [
        ([("w", np.ones(2)), ("w", np.ones(2))], "saved twice"),
        ([("w", np.ones(2), HALF), ("w", np.ones(2), TensorSlice.parse("4 1,2"))], "overlap"),
        ([("w", np.ones(2), HALF), ("w", np.ones(2), TensorSlice.parse("5 2,2"))], "full shape"),
        ([("w", np.ones(3), HALF)], "has shape"),
        ([("", np.ones(3))], "under the name"),
        ([("w", np.array(["text"], dtype=object))], "are bytes"),
    ],
)
def test_bad_requests_write_nothing(tmp_path, items, cause):
    with pytest.raises(errors.InvalidArgumentError, match=cause):
        save(tmp_path / "m", *items)
    assert os.listdir(tmp_path) == []


def test_source_that_runs_dry_spoils_the_save_even_if_its_error_is_caught(tmp_path):
    with (
        pytest.raises(errors.FailedPreconditionError, match="writing 'w' failed"),
        BundleWriter(tmp_path / "m") as writer,
        pytest.raises(errors.InvalidArgumentError, match="2 were given"),
    ):
        writer.add_chunks("w", dtypes.float64, (3,), [np.ones(2)])
    assert os.listdir(tmp_path) == []


def test_clashing_merge_changes_nothing(tmp_path):
    for name in "ab":
        save(tmp_path / name, ("w", np.ones(2)))
    before = sorted(os.listdir(tmp_path))
    with pytest.raises(errors.InvalidArgumentError, match="saved twice"):
        merge_bundles([tmp_path / "a", tmp_path / "b"], tmp_path / "m")
    with pytest.raises(errors.InvalidArgumentError, match="another prefix"):
        merge_bundles([tmp_path / "a"], tmp_path / "a")
    assert sorted(os.listdir(tmp_path)) == before


@pytest.mark.slow
def test_tensor_beyond_two_gigabytes(tmp_path):
    row = np.arange(1 << 20, dtype=np.float32)
    shape = (530, len(row))
    with BundleWriter(tmp_path / "m") as writer:
        writer.add_chunks("big", dtypes.float32, shape, (row + index for index in range(530)))
        writer.add("after", np.array(7))
    reader = BundleReader(tmp_path / "m")
    assert reader.read("after") == 7
    big = reader.read("big")
    (tmp_path / "m.data-00000-of-00001").unlink()
    assert big.nbytes > 2.2e9
    assert all(np.array_equal(saved, row + index) for index, saved in enumerate(big))
