import gzip
import struct

import numpy as np
import pytest


def _idx(array):
    return (
        bytes([0, 0, 8, array.ndim])
        + struct.pack(f">{array.ndim}I", *array.shape)
        + array.tobytes()
    )


@pytest.fixture(scope="session")
def mnist_files():
    """MNIST's four files by name, with 250 and 40 made-up digits: a bar whose row is the label."""
    rng, files = np.random.default_rng(0), {}
    for kind, count in (("train", 250), ("t10k", 40)):
        labels = rng.integers(10, size=count, dtype=np.uint8)
        images = rng.integers(60, size=(count, 28, 28), dtype=np.uint8)
        images[np.arange(count), 2 * labels] = 255
        files[f"{kind}-images-idx3-ubyte.gz"] = gzip.compress(_idx(images))
        files[f"{kind}-labels-idx1-ubyte.gz"] = gzip.compress(_idx(labels))
    return files
