import os
import shutil

import numpy as np
import pytest

from tfmini_core import errors
from tfmini_core.formats.bundle import BundleWriter
from tfmini_core.formats.bundle.checkpoint_state import (
    newest_sound_checkpoint,
    read_state,
    write_state,
)
from tfmini_core.proto.saver_pb2 import CheckpointState


def save(folder, *names):
    paths = [os.path.join(folder, name) for name in names]
    for path in paths:
        with BundleWriter(path) as writer:
            writer.add("w", np.ones(3))
    state = CheckpointState(model_checkpoint_path=paths[-1], all_model_checkpoint_paths=paths)
    write_state(folder, state)
    return state


def test_committed_sample(samples):
    assert newest_sound_checkpoint(samples) == str(samples / "model-7")


def test_folder_without_state(tmp_path):
    assert read_state(tmp_path) is None
    assert newest_sound_checkpoint(tmp_path / "absent") is None


@pytest.mark.parametrize("folder", ["", ".", "run[3]", "a/b/"])
def test_round_trip_with_relative_folders(tmp_path, monkeypatch, folder):
    monkeypatch.chdir(tmp_path)
    state = save(folder, "net[a]-1", 'né "t"\n*-2', "sub/m")
    assert read_state(folder) == state


def test_renamed_folder_works_here_and_in_tensorflow(tensorflow, tmp_path):
    save(tmp_path / "old", "mé-1", "mé-2")
    new = (tmp_path / "old").rename(tmp_path / "new")
    assert newest_sound_checkpoint(new) == str(new / "mé-2")
    assert tensorflow.train.latest_checkpoint(str(new)) == str(new / "mé-2")


def test_copy_of_tensorflows_folder_never_points_at_the_original(tensorflow, tmp_path):
    old, new = tmp_path / "old", tmp_path / "new"
    paths = list(save(old, "m-1", "m-2").all_model_checkpoint_paths)
    tensorflow.train.update_checkpoint_state(str(old), paths[-1], paths)
    assert str(old) in (old / "checkpoint").read_text()
    shutil.copytree(old, new, ignore=shutil.ignore_patterns("m-1*"))
    assert read_state(new).all_model_checkpoint_paths == [str(new / "m-1"), str(new / "m-2")]


def test_deliberate_pointer_to_another_folder_is_kept(tmp_path):
    save(tmp_path / "here", "m")
    state = save(tmp_path / "there", "m")
    write_state(tmp_path / "here", state)
    assert read_state(tmp_path / "here") == state


def test_damaged_checkpoints_are_skipped_with_a_warning(tmp_path, caplog):
    save(tmp_path, "m-10", "m-20")
    (tmp_path / "m-20.data-00000-of-00001").unlink()
    assert newest_sound_checkpoint(tmp_path) == str(tmp_path / "m-10")
    assert "m-20.data-00000-of-00001" in caplog.text
    (tmp_path / "m-10.data-00000-of-00001").write_bytes(bytes(24))
    with pytest.raises(errors.DataLossError, match="no checkpoint listed"):
        newest_sound_checkpoint(tmp_path)


@pytest.mark.parametrize("content", [b"", b"\xff\xfe", b'model_checkpoint_path: "m', b"a: 1"])
def test_damaged_state_file_is_named(tmp_path, content):
    (tmp_path / "checkpoint").write_bytes(content)
    with pytest.raises(errors.DataLossError, match="checkpoint' is not a sound"):
        read_state(tmp_path)


def test_the_fallback_is_the_newest_of_the_sound_checkpoints(tmp_path):
    save(tmp_path, "m-10", "m-20", "m-30")
    (tmp_path / "m-30.index").unlink()
    assert newest_sound_checkpoint(tmp_path) == str(tmp_path / "m-20")
