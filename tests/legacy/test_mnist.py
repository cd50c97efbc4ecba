"""The MNIST loader, against a server of the test's own."""

import functools
import gzip
import hashlib
import http.server
import threading

import numpy as np
import pytest
from tfmini.examples.tutorials.mnist import input_data

import tfmini as tf
from tfmini.legacy.examples.tutorials.mnist import idx

IMAGES = "train-images-idx3-ubyte.gz"


@pytest.fixture
def served(tmp_path, mnist_files, monkeypatch):
    """The folder behind the loader's default source, which is on loopback here."""
    folder = tmp_path / "served"
    folder.mkdir()
    for name, content in mnist_files.items():
        (folder / name).write_bytes(content)
        monkeypatch.setitem(idx.DIGESTS, name[:-3], hashlib.sha256(content).hexdigest())
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=folder)
    with http.server.HTTPServer(("127.0.0.1", 0), handler) as server:
        monkeypatch.setattr(idx, "DEFAULT_SOURCE_URL", f"http://127.0.0.1:{server.server_port}/")
        monkeypatch.setenv("no_proxy", "*")
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield folder
        server.shutdown()


def read(folder, **options):
    return input_data.read_data_sets(folder, validation_size=50, **options)


def test_downloads_once_and_reads_what_is_there(served, tmp_path):
    mnist = read(tmp_path / "data", one_hot=True)
    assert [each.images.shape for each in mnist] == [(200, 784), (50, 784), (40, 784)]
    assert (mnist.test.images.dtype, mnist.test.images.max()) == (np.float32, 1)
    np.testing.assert_array_equal(mnist.test.images.argmax(1) // 56, mnist.test.labels.argmax(1))
    (served / IMAGES).unlink()
    zipped = tmp_path / "data" / IMAGES
    zipped.with_name("train-images.idx3-ubyte").write_bytes(gzip.decompress(zipped.read_bytes()))
    zipped.unlink()
    again = read(tmp_path / "data", dtype=tf.uint8, reshape=False).train
    assert (again.images.shape, again.images.max(), again.labels.ndim) == ((200, 28, 28, 1), 255, 1)


def test_batches_cover_each_epoch_and_keep_their_labels():
    numbers = np.arange(10, dtype=np.uint8)
    data = input_data.DataSet(numbers[:, None], numbers, dtype=tf.uint8, seed=1)
    images, labels = map(np.concatenate, zip(*[data.next_batch(size) for size in (4, 4, 22)]))
    np.testing.assert_array_equal(images[:, 0], labels)
    epochs = labels.reshape(3, 10)
    assert (np.sort(epochs) == numbers).all()
    assert (len(set(map(bytes, epochs))), data.epochs_completed) == (3, 2)


@pytest.mark.parametrize("is_default", [True, False])
def test_a_bad_download_is_not_kept(served, tmp_path, is_default):
    (served / IMAGES).write_bytes((served / IMAGES).read_bytes()[:-20])
    source = None if is_default else idx.DEFAULT_SOURCE_URL + "."
    with pytest.raises(tf.errors.DataLossError, match="SHA-256" if is_default else "IDX file"):
        read(tmp_path / "data", source_url=source)
    assert not list(tmp_path.glob("data/*"))


def test_says_where_to_put_what_it_cannot_get(served, tmp_path):
    (served / "t10k-labels-idx1-ubyte.gz").unlink()
    wanted = f"put t10k-labels-idx1-ubyte.gz in {tmp_path / 'data'}"
    with pytest.raises(tf.errors.UnavailableError, match=wanted):
        read(tmp_path / "data")


@pytest.mark.parametrize("content", [b"", b"<html>", b"\0\0\x08\x03" + b"\xff" * 12, b"\x1f\x8b12"])
def test_a_damaged_file_is_named(served, tmp_path, content):
    (tmp_path / IMAGES).write_bytes(content)
    with pytest.raises(tf.errors.DataLossError, match=f"{IMAGES}.*delete it"):
        read(tmp_path)
