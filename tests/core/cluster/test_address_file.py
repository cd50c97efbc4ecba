from contextlib import closing

import tfmini as tf
from tests.support.cluster import wait_until
from tfmini_core.cluster import address_file
from tfmini_tools.launcher.ports import Ports


def test_a_running_task_follows_its_launchers_file(start_servers, tmp_path, monkeypatch, caplog):
    path = tmp_path / "cluster.json"
    monkeypatch.setenv("TFMINI_ADDRESS_FILE", str(path))
    cluster = start_servers(started=False, worker=1, ps=1)
    cluster.restart("worker")
    path.write_text("{oops")
    wait_until(lambda: "stay as they were" in caplog.text)
    with tf.device("/job:ps"):
        variable = tf.Variable(7)
    with closing(Ports()) as ports:
        moved = tf.train.ClusterSpec({**cluster.spec.as_dict(), "ps": [str(ports.reserve())]})
        address_file.announce(path, moved)
        with tf.train.Server(moved, "ps", 0), tf.Session(cluster.target()) as session:
            session.run(variable.initializer)
            assert session.run(variable) == 7
