"""Files that TensorFlow wrote once, and what happens when they are damaged or mistaken."""

import random
import shutil
from pathlib import Path

import pytest
from click.testing import CliRunner

import tfmini as tf
from tfmini_tools.cli import main

FIXTURES = Path(__file__).parents[2] / "fixtures"
MODELS = FIXTURES / "models"
ROUNDS = 40


def load_graph(session, path):
    tf.import_graph_def(path, name="")


def load_meta_graph(session, path):
    saver = tf.train.import_meta_graph(path)
    if saver is not None:
        saver.restore(session, MODELS / "model")


def load_saved_model(session, path):
    tf.saved_model.load(session, ["serve"], path.parent)


LOADERS = {
    "frozen.pb": load_graph,
    "frozen.pbtxt": load_graph,
    "model.meta": load_meta_graph,
    "served/saved_model.pb": load_saved_model,
}


@pytest.fixture
def copy(tmp_path):
    return shutil.copytree(MODELS, tmp_path / "models")


def outputs(name, folder):
    with tf.Graph().as_default(), tf.Session() as session:
        LOADERS[name](session, folder / name)
        return session.run("y:0", {"x:0": [[3, 4]]}).tolist()


def inspect(path):
    return CliRunner().invoke(main, ["inspect", str(path)], catch_exceptions=False)


@pytest.mark.parametrize("name", LOADERS)
def test_stored_files_still_load(name):
    assert outputs(name, MODELS) == [[11]]


@pytest.mark.parametrize("name", LOADERS)
def test_a_file_that_is_cut_short_or_of_another_kind_is_named(copy, name):
    content = (MODELS / name).read_bytes()
    others = [MODELS / each for each in LOADERS if LOADERS[each] is not LOADERS[name]]
    others += [MODELS / "model.index", MODELS / "checkpoint", FIXTURES / "formats/run.tfevents"]
    for wrong in (b"", content[: len(content) // 2], *(path.read_bytes() for path in others)):
        (copy / name).write_bytes(wrong)
        with pytest.raises(tf.errors.DataLossError, match=f"{name}' is not a sound"):
            outputs(name, copy)


@pytest.mark.parametrize("name", LOADERS)
def test_random_damage_loads_or_gives_an_error_that_names_the_file(copy, name):
    content, chance, refusals = (MODELS / name).read_bytes(), random.Random(0), []
    for _ in range(ROUNDS):
        damaged = bytearray(content)
        damaged[chance.randrange(len(damaged))] ^= 1 << chance.randrange(8)
        (copy / name).write_bytes(damaged)
        assert inspect(copy / name).exit_code in (0, 1)
        with tf.Graph().as_default(), tf.Session() as session:
            try:
                LOADERS[name](session, copy / name)
            except (tf.OpError, RuntimeError) as error:
                refusals.append(str(error))
    # A graph has no checksum, so some damage shows only when its saver's nodes run.
    assert [each for each in refusals if name not in each and "'save" not in each] == []
    assert len(refusals) > ROUNDS / 10


def test_a_few_bytes_cannot_claim_a_huge_constant(tmp_path):
    graph_def = tf.GraphDef.FromString((MODELS / "frozen.pb").read_bytes())
    tensor = graph_def.node[1].attr["value"].tensor
    tensor.ClearField("tensor_content")
    tensor.float_val[:] = [1, 2]
    tensor.tensor_shape.dim[0].size = 1 << 26
    with pytest.raises(tf.errors.DataLossError, match=r"huge\.pb.*lists only 2 values"):
        tf.import_graph_def(tf.train.write_graph(graph_def, tmp_path, "huge.pb", as_text=False))


@pytest.mark.parametrize(
    ("path", "expected"),
    [
        ("formats/model-7", ["3 tensors, 34 values, 1 shard", "table float32 [10, 3] in 3 parts"]),
        ("formats/model-7.index", ["words string [3]", "All checksums match"]),
        ("formats", ["Checkpoints in", "Event file", "global_step int64"]),
        ("formats/run.tfevents", ["loss 1 value steps 3 to 3 last 0.5"]),
        ("formats/recordsgzip.tfrecord", ["3 records, 261 bytes, compressed with GZIP"]),
        ("models/frozen.pb", ["Graph", "MatMul (1)", "x float32 [?, 2]", "has all of these ops"]),
        ("models/frozen.pbtxt", ["Used by no other node: y"]),
        ("models/model.meta", ["Meta graph", "trainable_variables (1)"]),
        ("models/served", ["tags serve", "output y y:0 float32 [?, 1]", "w float32 [2, 1]"]),
    ],
)
def test_inspect_describes(path, expected):
    result = inspect(FIXTURES / path)
    assert result.exit_code == 0
    assert [each for each in expected if each not in " ".join(result.output.split())] == []


def test_inspect_shows_examples_and_missing_ops(tmp_path):
    ages = tf.train.Feature(int64_list=tf.train.Int64List(value=[1, 2]))
    with tf.io.TFRecordWriter(tmp_path / "r") as writer:
        writer.write(tf.train.Example(features={"feature": {"age": ages}}).SerializeToString())
    assert "age  int64_list  2 values" in inspect(tmp_path / "r").output
    graph_def = tf.GraphDef(node=[{"name": "a\x1b[2J", "op": "Frobnicate"}])
    assert (
        r"Frobnicate  'a\x1b[2J'" in inspect(tf.train.write_graph(graph_def, tmp_path, "g")).output
    )


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("model.data-00000-of-00001", bytes(8), "fail their checksum"),
        ("model.index", b"junk", "not a sound checkpoint index"),
        ("frozen.pb", b"\n\xff", "not a sound graph file"),
        ("notes", b"hello", "reads as none of them"),
        ("absent", None, "No such file"),
    ],
)
def test_inspect_fails_on_a_bad_file(copy, name, content, message):
    if content is not None:
        (copy / name).write_bytes(content)
    result = inspect(copy / name)
    assert result.exit_code == 1
    assert name in result.output
    assert message in result.output
