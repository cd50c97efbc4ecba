"""Lines and records, by each of the ways in which a program can read them."""

import gzip
import zlib
from codecs import BOM_UTF8 as MARK

import pytest

import tfmini as tf
from tests.support.oracle import tensorflow


def drain(tf, session, tensor):
    values = []
    with pytest.raises(tf.errors.OutOfRangeError):
        while True:
            values.append(session.run(tensor))
    return values


def from_dataset(make):
    with tf.Graph().as_default(), tf.Session() as session:
        return drain(tf, session, make().make_one_shot_iterator().get_next())


def from_reader(tf, make, path):
    with tf.Graph().as_default(), tf.Session() as session:
        names = tf.FIFOQueue(1, tf.string)
        session.run(names.enqueue(str(path)))
        session.run(names.close())
        return drain(tf, session, make().read(names)[1])


def from_vocabulary(path):
    with tf.Graph().as_default(), tf.Session() as session:
        table = tf.contrib.lookup.index_to_string_table_from_file(str(path))
        session.run(table.initializer)
        return session.run(table.lookup(tf.range(table.size()))).tolist()


def from_compressed(path):
    path.write_bytes(gzip.compress(path.read_bytes()))
    return from_dataset(lambda: tf.data.TextLineDataset(path, "GZIP"))


LINE_READERS = {
    "dataset": lambda path: from_dataset(lambda: tf.data.TextLineDataset(path)),
    "compressed": from_compressed,
    "reader": lambda path: from_reader(tf, tf.TextLineReader, path),
    "vocabulary": from_vocabulary,
    "GFile": lambda path: [line.removesuffix("\n").encode() for line in tf.gfile.GFile(path)],
    "binary": lambda path: [x.removesuffix(b"\n") for x in tf.gfile.GFile(path, "rb").readlines()],
}


@pytest.fixture
def path(tmp_path):
    return tmp_path / "file"


@pytest.mark.parametrize("name", LINE_READERS)
@pytest.mark.parametrize(
    ("content", "lines"),
    [
        (b"a b\r\r\nc\rd\r\ne", [b"a b", b"cd", b"e"]),
        (MARK + b"a\r\n" + MARK + b"b\n\r", [b"a", MARK + b"b"]),
        (MARK, []),
    ],
)
def test_lines_lose_carriage_returns_and_a_leading_mark(path, name, content, lines):
    path.write_bytes(content)
    assert LINE_READERS[name](path) == lines


@pytest.mark.parametrize("name", ["dataset", "reader", "vocabulary"])
def test_utf_16_is_refused(path, name):
    path.write_text("cat\ndog\n", "utf-16")
    with pytest.raises(tf.errors.InvalidArgumentError, match="save it as UTF-8"):
        LINE_READERS[name](path)


def test_gfile_drops_bytes_only_from_lines(path):
    path.write_bytes(content := MARK + b"a\r\n" + MARK + b"b\r\n")
    with tf.gfile.GFile(path, "rb") as file:
        assert (file.readline(), file.tell(), file.read(1)) == (b"a\n", 6, MARK[:1])
        file.seek(6)
        assert file.readline() == MARK + b"b\n"
        file.seek(0)
        assert file.readline() == b"a\n"
        file.seek(0)
        assert file.read() == content


@pytest.mark.parametrize(("mode", "left"), [("w", ""), ("wb", ""), ("w+", ""), ("a", "old")])
def test_closing_an_unused_gfile_creates_it(path, mode, left):
    tf.gfile.GFile(path, mode).close()
    assert path.read_text() == ""
    path.write_text("old")
    with tf.gfile.GFile(path, mode) as file:
        pass
    assert path.read_text() == left
    path.write_text("later")
    file.close()
    assert path.read_text() == "later"


def test_every_taker_of_patterns_has_one_language(tmp_path):
    for name in (".p1", "p0", "p1"):
        (tmp_path / name).touch()
    pattern, expected = f"{tmp_path}/*[^0]", [f"{tmp_path}/{n}".encode() for n in (".p1", "p1")]
    assert [path.encode() for path in tf.io.gfile.glob(pattern)] == expected
    assert from_dataset(lambda: tf.data.Dataset.list_files(pattern, shuffle=False)) == expected
    with tf.Graph().as_default(), tf.Session() as session:
        once = tf.train.match_filenames_once(pattern)
        session.run(once.initializer)
        assert session.run(once).tolist() == expected


def test_iterators_go_on_when_their_files_grow(tmp_path, path):
    with tf.summary.FileWriter(tmp_path) as writer:
        events = tf.train.summary_iterator(next(tmp_path.iterdir()))
        assert len(list(events)) == 1
        writer.add_summary(tf.Summary(), 3)
        assert [event.step for event in events] == [3]
    with tf.io.TFRecordWriter(path, "GZIP") as writer:
        records = tf.io.tf_record_iterator(path, "GZIP")
        for record in (b"first", b"second"):
            writer.write(record)
            writer.flush()
            assert list(records) == [record]
        assert from_dataset(lambda: tf.data.TFRecordDataset(path, "GZIP")) == [b"first", b"second"]


def test_compressed_text_may_be_unclosed_or_padded_but_not_cut(path):
    def lines():
        return from_dataset(lambda: tf.data.TextLineDataset(path, "GZIP"))

    with gzip.open(path, "wb") as file:
        file.write(b"a\nb\n")
        file.flush()
        assert lines() == [b"a", b"b"]
    whole = path.read_bytes()
    path.write_bytes(whole + bytes(100) + whole + bytes(100))
    assert lines() == [b"a", b"b"] * 2
    path.write_bytes(whole[:-3])
    with pytest.raises(tf.errors.DataLossError, match="cut short"):
        lines()


@pytest.mark.parametrize("encoding", ["", "ZLIB"])
@pytest.mark.parametrize(
    "layout", [(4, 0, 0, 0), (3, 1, 2, 0), (3, 1, 1, 2), (2, 0, 1, 5), (20, 0, 0, 0), (1, 20, 0, 0)]
)
def test_a_fixed_length_reader_ignores_a_short_tail(path, layout, encoding):
    content = b"0123456789"
    path.write_bytes(zlib.compress(content) if encoding else content)
    ours, theirs = (
        from_reader(m, lambda m=m: m.FixedLengthRecordReader(*layout, encoding=encoding), path)
        for m in (tf, tensorflow())
    )
    assert ours == theirs


def test_a_fixed_length_dataset_refuses_a_short_tail(path):
    path.write_bytes(b"aabbc")
    with pytest.raises(tf.errors.InvalidArgumentError, match="whole number"):
        from_dataset(lambda: tf.data.FixedLengthRecordDataset(path, 2))
    path.write_bytes(gzip.compress(b"aabbc"))
    with pytest.raises(tf.errors.DataLossError, match="whole number"):
        from_dataset(lambda: tf.data.FixedLengthRecordDataset(path, 2, compression_type="GZIP"))


def decode_csv(record, columns):
    with tf.Graph().as_default(), tf.Session() as session:
        return session.run(tf.decode_csv(record, [[""]] * len(columns), select_cols=columns))


def test_csv_ignores_a_stray_quote_in_a_column_that_is_left_out():
    assert decode_csv('a,"b\r\n",5" disk', [0, 1]) == [b"a", b"b\r\n"]
    assert decode_csv('a,b,"open', [0, 1]) == [b"a", b"b"]
    assert decode_csv('a,5" disk,c', [0, 2]) == [b"a", b"c"]


@pytest.mark.parametrize("record", ['a,b,5" disk', 'a,"open,c', 'a, "b,b",c', 'a,"b"b,c'])
def test_csv_refuses_a_quote_that_may_change_a_selected_column(record):
    with pytest.raises(tf.errors.InvalidArgumentError, match="has a quote"):
        decode_csv(record, [0, 2])
