"""Each side restores what the other saved."""

import numpy as np
import pytest

from tfmini_core import dtypes, errors
from tfmini_core.formats.bundle import BundleReader, BundleWriter, TensorSlice, merge_bundles

TABLE = np.arange(20_000 * 3, dtype=np.float32).reshape(20_000, 3)
PARTS = ["20000 3 0,70:-", "20000 3 70,9000:0,3", "20000 3 9070,10930:-"]
TENSORS = {
    **{
        f"of/{dtype.name}": np.arange(6).reshape(2, 3).astype(dtype.numpy)
        for dtype in dtypes.NUMBERS | {dtypes.bool}
    },
    "scalar": np.array(2.5),
    "empty": np.zeros((0, 4), np.float32),
    "transposed": np.arange(6).reshape(2, 3).T,
    "text": np.array([[b"", b"nul\0"], [b"\xff" * 300, b"x"]], dtype=object),
    "text/scalar": np.array(b"one", dtype=object),
    "text/none": np.empty(0, dtype=object),
}


def cut(array, spec):
    part = TensorSlice.parse(spec)
    return array[part.index_in(TensorSlice.whole(array.shape))]


def our_save(prefix, items):
    with BundleWriter(prefix) as writer:
        for name, spec, value in items:
            writer.add(name, value, TensorSlice.parse(spec))


def their_save(tf, prefix, items):
    names, specs, values = zip(*items)
    with tf.Graph().as_default(), tf.Session() as session:
        tensors = [
            tf.constant(value, tf.string if value.dtype == object else None) for value in values
        ]
        save = tf.raw_ops.SaveV2(
            prefix=str(prefix), tensor_names=names, shape_and_slices=specs, tensors=tensors
        )
        session.run(save)


def their_restore(tf, prefix, name, spec, dtype):
    with tf.Graph().as_default(), tf.Session() as session:
        restore = tf.raw_ops.RestoreV2(
            prefix=str(prefix), tensor_names=[name], shape_and_slices=[spec], dtypes=[dtype]
        )
        return session.run(restore[0])


def test_committed_sample(samples):
    reader = BundleReader(samples / "model-7")
    assert list(reader.tensors) == ["global_step", "table", "words"]
    assert len(reader.tensors["table"].slices) == 3
    assert reader.read("global_step") == 7
    assert reader.read("words").tolist() == [b"a", b"", b"z\0"]
    np.testing.assert_array_equal(reader.read("table"), np.arange(30).reshape(10, 3))


def test_every_dtype_both_ways(tensorflow, tmp_path):
    items = [(name, "", value) for name, value in TENSORS.items()]
    our_save(tmp_path / "ours", items)
    their_save(tensorflow, tmp_path / "theirs", items)
    their_reader = tensorflow.train.NewCheckpointReader(str(tmp_path / "ours"))
    our_reader = BundleReader(tmp_path / "theirs")
    our_reader.verify()
    for name, value in TENSORS.items():
        np.testing.assert_array_equal(our_reader.read(name), value, strict=True)
        np.testing.assert_array_equal(their_reader.get_tensor(name), value)
    data = ".data-00000-of-00001"
    assert (tmp_path / f"ours{data}").read_bytes() == (tmp_path / f"theirs{data}").read_bytes()


@pytest.mark.parametrize("wanted", ["20000 3 -:-", "20000 3 60,9500:1,2", "20000 3 70,9000:-"])
def test_merged_slices_both_ways(tensorflow, tmp_path, wanted):
    items = [("table", spec, cut(TABLE, spec)) for spec in PARTS]
    shards = [tmp_path / "temp" / f"part-{index}" for index in range(3)]
    for shard, item in zip(shards, items):
        our_save(shard, [item])
    merge_bundles(shards, tmp_path / "ours", remove_folders=True)
    assert not (tmp_path / "temp").exists()
    theirs = their_restore(tensorflow, tmp_path / "ours", "table", wanted, tensorflow.float32)
    np.testing.assert_array_equal(theirs, cut(TABLE, wanted))

    their_save(tensorflow, tmp_path / "theirs", items)
    ours = BundleReader(tmp_path / "theirs").read("table", TensorSlice.parse(wanted))
    np.testing.assert_array_equal(ours, cut(TABLE, wanted))


def test_slice_keys_at_every_width(tensorflow, tmp_path):
    starts = [start for bits in range(6, 56, 7) for start in (2**bits - 1, 2**bits)]
    items = [("far", f"{2**56} {start},1", np.array([start])) for start in starts]
    their_save(tensorflow, tmp_path / "theirs", items)
    reader = BundleReader(tmp_path / "theirs")
    assert [reader.read(name, TensorSlice.parse(spec))[0] for name, spec, _ in items] == starts


def test_index_of_several_blocks_both_ways(tensorflow, tmp_path):
    names = [f"{index:03}" + "x" * 3000 for index in range(200)]
    items = [(name, "", np.array(index)) for index, name in enumerate(names)]
    our_save(tmp_path / "ours", items)
    their_save(tensorflow, tmp_path / "theirs", items)
    their_reader = tensorflow.train.NewCheckpointReader(str(tmp_path / "ours"))
    our_reader = BundleReader(tmp_path / "theirs")
    assert [their_reader.get_tensor(name) for name in names] == list(range(200))
    assert [our_reader.read(name) for name in names] == list(range(200))


def test_foreign_dtype_does_not_spoil_the_rest(tensorflow, tmp_path):
    brain = np.ones(2, tensorflow.bfloat16.as_numpy_dtype)
    their_save(tensorflow, tmp_path / "m", [("brain", "", brain), ("plain", "", np.array(4))])
    reader = BundleReader(tmp_path / "m")
    reader.verify()
    assert reader.read("plain") == 4
    with pytest.raises(errors.UnimplementedError, match="DT_BFLOAT16"):
        reader.read("brain")
