"""A cluster's log folder, as TensorBoard's reader and the real TensorBoard see it."""

import subprocess
import sys

import numpy as np
import pytest
from tfmini.summary import projector

import tfmini as tf
from tests.support import runtime
from tests.support.oracle import require

STEPS = 20
# TensorBoard colours any device, but its legend lists only those that are named in full.
PS, WORKER = "/job:ps/task:0/device:CPU:0", "/job:worker/task:0/device:CPU:0"
SERVE_WITHOUT_TENSORFLOW = """
import sys
sys.modules["tensorflow"] = None
from tensorboard import program
board = program.TensorBoard()
board.configure(logdir=sys.argv[1], host="127.0.0.1", port=0, load_fast="false")
print(board.launch(), flush=True)
sys.stdin.read()
"""


@pytest.fixture
def logdir(tmp_path):
    tf.set_random_seed(1)
    with tf.device(PS):
        table = tf.get_variable("table", [12, 4])
    with tf.device(WORKER):
        loss = tf.reduce_sum(tf.square(table), name="total")
        train = tf.train.GradientDescentOptimizer(0.05).minimize(loss)
        tf.summary.scalar("loss", loss)
        tf.summary.histogram("weights", table)
        tf.summary.image("picture", tf.reshape(table, [1, 6, 8, 1]))
        tf.summary.text("note", tf.constant("going **well**"))
    merged, saver = tf.summary.merge_all(), tf.train.Saver()
    with runtime.open_session(on_cluster=True) as session:
        writer = tf.summary.FileWriter(tmp_path, session.graph)
        session.run(tf.global_variables_initializer())
        options, metadata = tf.RunOptions(trace_level=tf.RunOptions.FULL_TRACE), tf.RunMetadata()
        for step in range(STEPS):
            writer.add_summary(session.run([merged, train], None, options, metadata)[0], step)
        writer.add_run_metadata(metadata, "last step")
        saver.save(session, tmp_path / "model")
        np.save(tmp_path / "table.npy", session.run(table))
    (tmp_path / "words.tsv").write_text("".join(f"word{index}\n" for index in range(12)))
    config = projector.ProjectorConfig()
    config.embeddings.add(tensor_name=table.name, metadata_path="words.tsv")
    projector.visualize_embeddings(writer, config)
    projector.export_embeddings(tmp_path)
    writer.close()
    return tmp_path


def test_tensorboards_reader(logdir):
    reader = require("tensorboard.backend.event_processing.event_accumulator")
    log = reader.EventAccumulator(str(logdir), {"histograms": 0, "images": 0}).Reload()
    losses = [event.value for event in log.Scalars("loss")]
    np.testing.assert_allclose(losses, losses[0] * 0.81 ** np.arange(STEPS), rtol=1e-4)
    assert [event.histogram_value.num for event in log.Histograms("weights")] == [48] * STEPS
    assert {(each.height, each.width) for each in log.Images("picture/image/0")} == {(6, 8)}
    assert log.Tensors("note")[0].tensor_proto.string_val == [b"going **well**"]
    assert {node.name: node.device for node in log.Graph().node}["table"] == PS
    devices = [each.device for each in log.RunMetadata("last step").step_stats.dev_stats]
    assert [device.split("/")[1] for device in devices] == ["job:ps", "job:worker"]


def test_the_projectors_config_and_exported_values(logdir):
    messages = require("tensorboard.plugins.projector.projector_config_pb2")
    text = (logdir / "projector_config.pbtxt").read_text()
    config = require("google.protobuf.text_format").Parse(text, messages.ProjectorConfig())
    (embedding,) = config.embeddings
    assert (embedding.tensor_name, embedding.tensor_shape) == ("table:0", [12, 4])
    exported = np.loadtxt(logdir / embedding.tensor_path)
    np.testing.assert_allclose(exported, np.load(logdir / "table.npy"), rtol=1e-6)


def test_exporting_says_what_is_missing(tmp_path):
    with pytest.raises(tf.errors.NotFoundError, match="visualize_embeddings"):
        projector.export_embeddings(tmp_path)
    projector.visualize_embeddings(tmp_path, projector.ProjectorConfig())
    with pytest.raises(tf.errors.NotFoundError, match="no checkpoint"):
        projector.export_embeddings(tmp_path)


@pytest.fixture
def tensorboard_url(logdir):
    require("tensorboard")
    command = [sys.executable, "-c", SERVE_WITHOUT_TENSORFLOW, logdir]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as server:
        try:
            yield server.stdout.readline().decode().strip()
        finally:
            server.kill()


@pytest.mark.browser
def test_the_real_tensorboard_shows_it_all_without_tensorflow(tensorboard_url, open_page):
    page = open_page(f"{tensorboard_url}#scalars", strict=False)
    page.locator("tf-scalar-card", has_text="loss").locator("path.line").first.wait_for()
    page.goto(f"{tensorboard_url}#histograms")
    page.locator("tf-histogram-loader", has_text="weights").locator("path.outline").first.wait_for()
    page.goto(f"{tensorboard_url}#images")
    picture = page.locator("tf-image-loader img").first
    assert picture.evaluate("async (img) => (await img.decode(), img.naturalWidth)") == 8
    page.goto(f"{tensorboard_url}#text")
    page.locator("tf-text-loader strong", has_text="well").first.wait_for()

    page.goto(f"{tensorboard_url}#graphs")
    page.locator('tf-graph-scene [data-name="table"]').first.wait_for(state="attached")
    page.locator("tf-graph-controls paper-radio-button", has_text="Device").first.click()
    for device in ("ps/task:0", "worker/task:0"):
        page.locator(".color-legend-value", has_text=device).first.wait_for()

    page.goto(f"{tensorboard_url}#projector")
    plugin = page.frame_locator("iframe").frame_locator("iframe")
    plugin.locator(".numDataPoints", has_text="12").wait_for(state="attached")
