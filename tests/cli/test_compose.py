import os
import shutil
import subprocess
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest

import tfmini as tf
from tests.support.cluster import wait_until
from tfmini.cli.regression import Regression, distance
from tfmini.launcher.ports import Ports
from tfmini_core.rpc.status import describe_cluster

ROOT = Path(__file__).parents[2]
CHECKPOINT = "/checkpoints/model"


def works(*command):
    return shutil.which(command[0]) and not subprocess.run(command, capture_output=True).returncode


def output(*command, **options):
    return subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True, **options).stdout


def ps_status(master):
    return next(each for each in describe_cluster(master, 10) if "job:ps" in each.task)


@pytest.fixture
def compose():
    if not works("docker", "info"):
        pytest.skip("no Docker engine answers here, so docker-compose.yml was not tested")
    program = ["docker", "compose"] if works("docker", "compose", "version") else ["docker-compose"]
    with closing(Ports()) as ports:
        address = ports.reserve()

    def run(*arguments):
        env = {**os.environ, "TFMINI_PORT": str(address.port)}
        return output(*program, "-p", f"tfmini-test-{os.getpid()}", *arguments, cwd=ROOT, env=env)

    run.address = address
    yield run
    print(run("logs"))
    run("down", "--volumes")


@pytest.mark.docker
@pytest.mark.timeout(900)
def test_a_client_on_the_host_trains_through_compose_and_outlives_its_ps(compose):
    compose("up", "--build", "--detach")
    containers = compose("ps", "-q").split()

    def inspect(field):
        return output("docker", "inspect", "--format", field, *containers).splitlines()

    wait_until(lambda: inspect("{{.State.Health.Status}}") == ["healthy"] * 4, seconds=180)
    assert output("docker", "exec", containers[0], "id", "-u") == "10001\n"
    published = inspect("{{range .NetworkSettings.Ports}}{{range .}}{{.HostIp}}{{end}}{{end}}")
    assert sorted(published) == ["", "", "", "127.0.0.1"]

    model = Regression("/job:ps/task:0", ["/job:worker/task:0", "/job:worker/task:1"])
    with tf.Session(compose.address.target) as session:
        distances = list(map(distance, model.train(session), model.published))
        saver, trained = tf.train.Saver(), session.run(model.weight)
        # The tasks write the variables, but this client would write the other two files itself.
        saver.save(session, CHECKPOINT, write_meta_graph=False, write_state=False)
    assert len(distances) == 21
    assert np.max(distances) <= 1e-4

    # From inside, since Docker takes `docker kill` for a wish that the container stay down.
    pid = ps_status(compose.address).pid
    subprocess.run(
        ["docker", "exec", compose("ps", "-q", "ps0").strip(), "sh", "-c", f"kill -9 {pid}"]
    )
    wait_until(lambda: "1" in inspect("{{.RestartCount}}") and not ps_status(compose.address).error)
    assert not ps_status(compose.address).variables
    with tf.Session(compose.address.target) as session:
        saver.restore(session, CHECKPOINT)
        assert session.run(model.weight) == trained

    compose("stop")
    assert inspect("{{.State.ExitCode}}") == ["0"] * 4

    compose("down")  # which removes the containers and keeps the volume
    files = compose("run", "--rm", "-T", "--entrypoint", "ls", "ps0", "/checkpoints")
    assert "model.index" in files.split()
