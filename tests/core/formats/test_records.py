import random
import struct

import pytest

from tfmini_core import errors
from tfmini_core.formats.crc import masked_crc
from tfmini_core.formats.records import (
    RecordReader,
    RecordWriter,
    detect_compression,
    frame,
    read_records,
)

SAMPLE = [b"first", b"", bytes(range(256))]
RECORDS = [*SAMPLE, random.Random(0).randbytes(600_000), bytes(2_000_000), b"last"]
each_compression = pytest.mark.parametrize("compression", ["", "GZIP", "ZLIB"])


def write(path, records, compression=""):
    with RecordWriter(path, compression) as writer:
        for record in records:
            writer.write(record)
    return path


@each_compression
def test_committed_sample(samples, compression):
    path = samples / f"records{compression.lower()}.tfrecord"
    assert detect_compression(path) == compression
    assert list(read_records(path, compression)) == SAMPLE


@each_compression
@pytest.mark.parametrize("records", [RECORDS, []], ids=["full", "empty"])
def test_both_ways_with_tensorflow(tensorflow, tmp_path, compression, records):
    ours = write(tmp_path / "ours", records, compression)
    assert list(tensorflow.io.tf_record_iterator(str(ours), compression)) == records
    with tensorflow.io.TFRecordWriter(str(tmp_path / "theirs"), compression) as writer:
        for record in records:
            writer.write(record)
    assert list(read_records(tmp_path / "theirs", compression)) == records


@each_compression
def test_files_can_be_joined_end_to_end(tmp_path, compression):
    path = write(tmp_path / "file", SAMPLE, compression)
    path.write_bytes(path.read_bytes() * 2)
    assert list(read_records(path, compression)) == SAMPLE * 2


@each_compression
def test_flushed_records_are_readable_before_the_close(tmp_path, compression):
    with RecordWriter(tmp_path / "file", compression) as writer:
        writer.write(b"early")
        writer.flush()
        assert list(read_records(writer.path, compression)) == [b"early"]
    with pytest.raises(errors.FailedPreconditionError, match="closed"):
        writer.write(b"late")


@each_compression
def test_a_file_that_tensorflow_flushed_and_left_open(tensorflow, tmp_path, compression):
    with tensorflow.io.TFRecordWriter(str(tmp_path / "file"), compression) as writer:
        for record in RECORDS:
            writer.write(record)
        writer.flush()
        assert list(read_records(tmp_path / "file", compression)) == RECORDS


@each_compression
def test_every_cut_inside_a_record_is_noticed(tmp_path, compression):
    record = random.Random(0).randbytes(100)
    path = write(tmp_path / "file", [record], compression)
    whole = path.read_bytes()
    # A compressed stream has a header and a trailer, which hold no part of a record.
    for size in range(20, len(whole) - 12) if compression else range(1, len(whole)):
        path.write_bytes(whole[:size])
        with pytest.raises(errors.DataLossError, match="cut short"):
            list(read_records(path, compression))


@each_compression
def test_a_reader_goes_on_wherever_the_file_ended(tmp_path, compression):
    whole = write(tmp_path / "whole", SAMPLE, compression).read_bytes()
    with open(tmp_path / "growing", "wb", buffering=0) as file:
        reader, got = RecordReader(file.name, compression, allow_unfinished=True), []
        for byte in whole:
            file.write(bytes([byte]))
            got.extend(reader)
    assert got == SAMPLE


@pytest.mark.parametrize(("written", "opened"), [("GZIP", ""), ("", "GZIP"), ("ZLIB", "GZIP")])
def test_wrong_compression_names_the_right_one(tmp_path, written, opened):
    path = write(tmp_path / "file", SAMPLE, written)
    with pytest.raises(errors.DataLossError, match=f"compression_type='{written}'"):
        list(read_records(path, opened))


def test_length_that_looks_like_a_gzip_header(tmp_path):
    record = bytes(0x088B1F)
    assert list(read_records(write(tmp_path / "file", [record]))) == [record]


def test_claimed_length_is_not_allocated(tmp_path, memory_limit):
    length = struct.pack("<Q", 1 << 60)
    path = tmp_path / "file"
    path.write_bytes(frame(b"ok") + length + struct.pack("<I", masked_crc(length)) + b"short")
    with memory_limit(1 << 25), pytest.raises(errors.DataLossError, match="at byte 18"):
        list(read_records(path))


@each_compression
def test_fuzz(samples, tmp_path, mutants, compression):
    path = tmp_path / "file"
    for data in mutants((samples / f"records{compression.lower()}.tfrecord").read_bytes(), 300):
        path.write_bytes(data)
        got = []
        try:
            got.extend(read_records(path, compression))
        except errors.DataLossError as error:
            assert str(path) in error.message
        assert got == SAMPLE[: len(got)]
