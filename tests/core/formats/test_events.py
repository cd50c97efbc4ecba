import signal
import subprocess
import sys

import pytest

from tests.support.files import file_size_limit
from tfmini_core import errors
from tfmini_core.formats.events import FILE_VERSION, EventWriter, read_events
from tfmini_core.formats.records import frame
from tfmini_core.proto.example_pb2 import Example
from tfmini_core.proto.summary_pb2 import Event

KILLED_WRITER = """
import os, signal, sys
from tfmini_core.formats.events import Event, EventWriter
writer = EventWriter(sys.argv[1])
for step in range(1, 4):
    writer.write(Event(step=step))
os.kill(os.getpid(), signal.SIGKILL)
"""


def steps(path):
    return [event.step for event in read_events(path)]


def test_committed_sample(samples):
    first, second = read_events(samples / "run.tfevents")
    (value,) = second.summary.value
    assert first.file_version == FILE_VERSION
    assert (second.step, value.tag, value.simple_value) == (3, "loss", 0.5)


def test_tensorflow_reads_ours(tensorflow, tmp_path):
    with EventWriter(tmp_path / "new" / "run", ".suffix") as writer:
        writer.write(Event(step=3, summary={"value": [{"tag": "loss", "simple_value": 0.5}]}))
    first, second = tensorflow.train.summary_iterator(writer.path)
    assert "tfevents" in writer.path and writer.path.endswith(".suffix")
    assert first.file_version == "brain.Event:2"
    assert (second.step, second.summary.value[0].simple_value) == (3, 0.5)


def test_writers_get_their_own_files_in_order(tmp_path):
    paths = []
    for _ in range(5):
        with EventWriter(tmp_path) as writer:
            paths.append(writer.path)
    assert paths == sorted(set(paths))


def test_killed_writer_loses_nothing(tmp_path):
    killed = subprocess.run([sys.executable, "-c", KILLED_WRITER, tmp_path], check=False)
    assert killed.returncode == -signal.SIGKILL
    (path,) = tmp_path.iterdir()
    assert steps(path) == [0, 1, 2, 3]
    path.write_bytes(path.read_bytes()[:-1])
    assert steps(path) == [0, 1, 2]


def test_full_volume_costs_only_the_refused_event(tmp_path):
    with EventWriter(tmp_path) as writer:
        with pytest.raises(errors.ResourceExhaustedError), file_size_limit(100):
            writer.write(Event(step=1, graph_def=bytes(200)))
        writer.write(Event(step=2))
    assert steps(writer.path) == [0, 2]


def test_other_records_are_not_events(tmp_path):
    example = Example(features={"feature": {"x": {"int64_list": {"value": [1]}}}})
    (tmp_path / "data").write_bytes(frame(example.SerializeToString()))
    with pytest.raises(errors.DataLossError, match="record 0 is not an event"):
        steps(tmp_path / "data")
