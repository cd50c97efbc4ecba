"""Whatever takes a path takes a `file://` URL, refuses other URLs, and respects the old file."""

import os
import stat
import threading
from pathlib import Path

import pytest
from click.testing import CliRunner
from tfmini.debug import DebugDumpDir, DumpingDebugWrapperSession
from tfmini.summary import projector

import tfmini as tf
from tfmini_tools.cli import main


@pytest.fixture
def session(tmp_path, monkeypatch):
    """A session of one variable, in an empty working folder."""
    (tmp_path / "working").mkdir()
    monkeypatch.chdir(tmp_path / "working")
    umask = os.umask(0o022)
    with tf.Graph().as_default(), tf.Session() as session:
        session.run(tf.Variable([[2.0]], name="w").initializer)
        yield session
    os.umask(umask)
    tf.summary.FileWriterCache.clear()
    assert os.listdir() == []


def write_text(_, folder):
    with tf.gfile.GFile(f"{folder}/text", "w") as file:
        file.write("7\n")


def write_records(_, folder):
    with tf.io.TFRecordWriter(f"{folder}/records") as writer:
        writer.write(b"7")


def configure_projector(_, folder):
    config = projector.ProjectorConfig(embeddings=[{"tensor_name": "w"}])
    projector.visualize_embeddings(folder, config)


def train(_, folder):
    with tf.Graph().as_default():
        step = tf.train.get_or_create_global_step().assign_add(1)
        hooks = [tf.train.ProfilerHook(1, output_dir=folder)]
        with tf.train.MonitoredTrainingSession(checkpoint_dir=folder, hooks=hooks) as session:
            return [session.run(step) for _ in range(2)]


def supervise(_, folder):
    with tf.Graph().as_default():
        tf.train.get_or_create_global_step()
        with tf.train.Supervisor(logdir=folder).managed_session():
            pass


def export(session, folder):
    asset = tf.constant(__file__)
    tf.add_to_collection(tf.GraphKeys.ASSET_FILEPATHS, asset)
    tf.saved_model.simple_save(session, folder, {"x": asset}, {"y": tf.identity("w:0")})


# Those whose files have fixed names, and so may be there already.
OVERWRITERS = {
    "write_file": lambda s, folder: s.run(tf.write_file(f"{folder}/file", "7")),
    "GFile": write_text,
    "Copy": lambda _, folder: tf.gfile.Copy(__file__, f"{folder}/copy", overwrite=True),
    "TFRecordWriter": write_records,
    "print": lambda s, folder: s.run(tf.print("7", output_stream=f"file://{folder}/printed")),
    "write_graph": lambda s, folder: tf.train.write_graph(s.graph, folder, "graph.pbtxt"),
    "export_meta_graph": lambda _, folder: tf.train.export_meta_graph(f"{folder}/graph.meta"),
    "Saver": lambda s, folder: tf.train.Saver().save(s, f"{folder}/model"),
    "sharded": lambda s, folder: tf.train.Saver(sharded=True).save(s, f"{folder}/model"),
    "state": lambda _, folder: tf.train.update_checkpoint_state(folder, f"{folder}/model"),
    "projector": configure_projector,
    "explain": lambda s, folder: tf.explain(s, "w:0").save(f"{folder}/plan.html"),
}
WRITERS = {
    **OVERWRITERS,
    "MakeDirs": lambda _, folder: tf.gfile.MakeDirs(f"{folder}/a/b"),
    "FileWriter": lambda _, folder: tf.summary.FileWriter(folder).close(),
    "FileWriterCache": lambda _, folder: tf.summary.FileWriterCache.get(folder),
    "SavedModel": export,
    "dump": lambda s, folder: DumpingDebugWrapperSession(s, folder).run("w:0"),
    "monitored": train,
    "Supervisor": supervise,
}


def first(session, dataset):
    return session.run(dataset.make_one_shot_iterator().get_next())


def read_with_reader(session, folder):
    names = tf.FIFOQueue(1, tf.string)
    session.run(names.enqueue(f"{folder}/text"))
    return session.run(tf.TextLineReader().read(names))[1]


def look_up(session, folder):
    table = tf.contrib.lookup.index_table_from_file(f"{folder}/text")
    session.run(table.initializer)
    return session.run(table.lookup("7"))


def restore(session, folder):
    session.run(tf.global_variables()[0].assign([[0.0]]))
    tf.train.Saver().restore(session, f"{folder}/model")
    return session.run("w:0")


def warm_start(session, folder):
    other = tf.Variable([[0.0]])
    tf.train.init_from_checkpoint(folder, {"w": other})
    session.run(other.initializer)
    return session.run(other)


def import_graph(_, folder):
    with tf.Graph().as_default():
        tf.train.import_meta_graph(f"{folder}/model.meta")
        return tf.global_variables()[0].name


def load(_, folder):
    with tf.Graph().as_default(), tf.Session() as session:
        tf.saved_model.loader.load(session, ["serve"], f"{folder}/served")
        return session.run("w:0")


def read_events(_, folder):
    (path,) = tf.gfile.Glob(f"{folder}/events.*")
    return next(tf.train.summary_iterator(path)).file_version


def export_embeddings(_, folder):
    projector.export_embeddings(folder)
    return tf.gfile.GFile(f"{folder}/projector_tensor_0.tsv").read()


READERS = {
    "read_file": (lambda s, f: s.run(tf.read_file(f"{f}/text")), b"7\n"),
    "GFile": (lambda _, f: tf.gfile.GFile(f"{f}/text").read(), "7\n"),
    "Stat": (lambda _, f: tf.gfile.Stat(f"{f}/text").length, 2),
    "lines": (lambda s, f: first(s, tf.data.TextLineDataset(f"{f}/text")), b"7"),
    "fixed": (lambda s, f: first(s, tf.data.FixedLengthRecordDataset(f"{f}/text", 1)), b"7"),
    "records": (lambda s, f: first(s, tf.data.TFRecordDataset(f"{f}/records")), b"7"),
    "record_iterator": (lambda _, f: next(tf.io.tf_record_iterator(f"{f}/records")), b"7"),
    "reader": (read_with_reader, b"7"),
    "vocabulary": (look_up, 0),
    "restore": (restore, 2),
    "init_from_checkpoint": (warm_start, 2),
    "load_variable": (lambda _, f: tf.train.load_variable(f, "w"), 2),
    "checkpoint_exists": (lambda _, f: tf.train.checkpoint_exists(f"{f}/model"), True),
    "mtimes": (lambda _, f: len(tf.train.get_checkpoint_mtimes([f"{f}/model"])), 1),
    "import_meta_graph": (import_graph, "w:0"),
    "SavedModel": (load, 2),
    "contains_saved_model": (lambda _, f: tf.saved_model.contains_saved_model(f"{f}/served"), True),
    "summary_iterator": (read_events, "brain.Event:2"),
    "projector": (export_embeddings, "2\n"),
    "dump": (lambda _, f: DebugDumpDir(f).size > 0, True),
}


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "folder").mkdir()
    return tmp_path / "folder"


@pytest.fixture
def filled(session, folder):
    for name in ("GFile", "TFRecordWriter", "Saver", "FileWriter", "projector", "dump"):
        WRITERS[name](session, str(folder))
    export(session, folder / "served")
    return folder


@pytest.mark.parametrize("name", WRITERS)
def test_a_writer_takes_a_file_url_and_no_other(session, folder, name):
    with pytest.raises(tf.errors.UnimplementedError, match="not a local path"):
        WRITERS[name](session, "gs://bucket/run")
    WRITERS[name](session, f"file://{folder}")
    assert os.listdir(folder)


@pytest.mark.parametrize("name", READERS)
def test_a_reader_takes_a_file_url_and_no_other(session, filled, name):
    read, expected = READERS[name]
    assert read(session, f"file://{filled}") == expected
    with pytest.raises(tf.errors.UnimplementedError, match="not a local path"):
        read(session, "gs://bucket/run")


def test_results_are_spelt_as_the_url_was(session, folder):
    url, saver = f"file://{folder}", tf.train.Saver(max_to_keep=1)
    saver.save(session, f"{folder}/model", 1)
    saver.save(session, f"{url}/model", 2)
    prefix = saver.save(session, f"{url}/model", 3)
    assert [prefix] == saver.last_checkpoints == [tf.train.latest_checkpoint(url)]
    assert tf.gfile.Glob(f"{url}/*.meta") == [f"{url}/model-3.meta"] == [f"{prefix}.meta"]
    assert first(session, tf.data.Dataset.list_files(f"{url}/*.meta")) == f"{prefix}.meta".encode()
    assert next(tf.gfile.Walk(url))[0] == url
    tf.train.remove_checkpoint(prefix)
    assert os.listdir(folder) == ["checkpoint"]


def test_training_resumes_from_a_file_url(session, folder):
    assert [train(session, f"file://{folder}") for _ in range(2)] == [[1, 2], [3, 4]]


def test_a_folder_downloaded_from_a_bucket_finds_its_checkpoints(session, folder):
    prefix = tf.train.Saver().save(session, folder / "model")
    (folder / "checkpoint").write_text('model_checkpoint_path: "gs://bucket/run/model"')
    assert tf.train.latest_checkpoint(folder) == prefix
    tf.train.remove_checkpoint(prefix)
    with pytest.raises(tf.errors.UnimplementedError, match="gs://bucket/run/model"):
        tf.train.latest_checkpoint(folder)


@pytest.mark.parametrize(
    "command",
    ["inspect {}", "check {}/served", "explain {0}/served --html {0}/plan.html"],
)
def test_a_command_takes_a_file_url(filled, command):
    result = CliRunner().invoke(main, command.format(f"file://{filled}").split())
    assert result.exit_code == 0, result.output


@pytest.mark.parametrize(
    "command",
    [
        "inspect {}", "check {}", "explain {}", "explain a --html {}", "run {}", "debug --open {}",
        "certs {}", "debug --dump {} a", "profile -o {} a", "cluster --write-spec {}",
        "ps --cluster {}",
    ],
)  # fmt: skip
def test_a_command_refuses_other_urls(session, command):
    result = CliRunner().invoke(main, command.format("gs://bucket/run").split())
    assert result.exit_code == 1 and "not a local path" in result.stderr


def mode_of(path):
    return stat.S_IMODE(path.stat().st_mode)


@pytest.mark.parametrize("mode", [0o600, 0o666])
@pytest.mark.parametrize("name", OVERWRITERS)
def test_a_writer_keeps_the_mode(session, folder, name, mode):
    OVERWRITERS[name](session, str(folder))
    for path in folder.iterdir():
        path.chmod(mode)
    OVERWRITERS[name](session, str(folder))
    assert {mode_of(path) for path in folder.iterdir()} == {mode}


@pytest.mark.parametrize("name", OVERWRITERS)
def test_a_writer_writes_through_a_link(session, folder, tmp_path, name):
    OVERWRITERS[name](session, str(folder))
    targets = [path.rename(tmp_path / path.name) for path in list(folder.iterdir())]
    for target in targets:
        target.write_bytes(b"")
        (folder / target.name).symlink_to(f"../{target.name}")
    OVERWRITERS[name](session, str(folder))
    assert targets and all(target.stat().st_size for target in targets)
    assert all(path.is_symlink() for path in folder.iterdir())


@pytest.mark.root
@pytest.mark.skipif(os.geteuid() != 0, reason="only root can give a file away")
@pytest.mark.parametrize("name", OVERWRITERS)
def test_root_leaves_a_file_to_its_owner(session, folder, name):
    OVERWRITERS[name](session, str(folder))
    for path in folder.iterdir():
        os.chown(path, 12345, 54321)
    OVERWRITERS[name](session, str(folder))
    assert {(p.stat().st_uid, p.stat().st_gid) for p in folder.iterdir()} == {(12345, 54321)}


def test_a_copy_is_as_private_as_its_original(session, folder):
    (secret := folder / "secret").touch(0o600)
    tf.gfile.Copy(secret, folder / "copy")
    tf.add_to_collection(tf.GraphKeys.ASSET_FILEPATHS, tf.constant(str(secret)))
    export(session, folder / "served")
    assert mode_of(folder / "copy") == mode_of(folder / "served/assets/secret") == 0o600


def test_write_file_reaches_hard_links_missing_targets_and_pipes(session, folder):
    (folder / "file").touch()
    (folder / "hard").hardlink_to(folder / "file")
    (folder / "dangling").symlink_to("target")
    os.mkfifo(folder / "pipe")
    piped = []
    reader = threading.Thread(target=lambda: piped.append(Path(folder, "pipe").read_text()))
    reader.daemon = True
    reader.start()
    session.run([tf.write_file(f"{folder}/{name}", "new") for name in ("hard", "dangling", "pipe")])
    reader.join(60)
    assert [(folder / "file").read_text(), (folder / "target").read_text(), *piped] == ["new"] * 3
    with pytest.raises(tf.errors.FailedPreconditionError, match="a pipe or a device"):
        tf.train.write_graph(session.graph, folder, "pipe")
    assert (folder / "pipe").is_fifo()
