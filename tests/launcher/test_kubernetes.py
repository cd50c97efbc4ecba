import base64
import json
import os
import signal
import sys
from contextlib import ExitStack
from pathlib import Path

import pytest
from click.testing import CliRunner

from tests.support.launching import EXAMPLE, TFMINI, Launch, accuracies
from tests.support.oracle import require
from tfmini.cli import main

OLDEST_KUBERNETES = "1.33"


def objects(*words):
    result = CliRunner().invoke(main, ["launch", "--kubernetes", "--image=trainer:1", *words])
    assert result.exit_code == 0, result.output
    return {item["kind"]: item for item in json.loads(result.output)["items"]}


def container_of(made):
    return made["Job"]["spec"]["template"]["spec"]["containers"][0]


@pytest.mark.parametrize("more", ["--classic-flags", "--tls-secret=certificates"])
def test_the_manifests_fit_the_schemas_of_kubernetes(more):
    validator = require("kubernetes_validate")
    made = objects("--cpus=0.5", "--metrics=0.0.0.0:9400", more, "My_Model.py")
    assert list(made) == ["Secret", "PersistentVolumeClaim", "Service", "Job"]
    for item in made.values():
        assert item["metadata"]["name"] == "my-model"
        validator.validate(item, OLDEST_KUBERNETES, strict=True)
    container_of(made)["livenessProbe"]["grcp"] = {}
    with pytest.raises(validator.ValidationError):
        validator.validate(made["Job"], OLDEST_KUBERNETES, strict=True)


def test_the_job_ends_with_its_workers_and_keeps_its_token_in_the_secret():
    made = objects("--workers=3", "--ps=2", "--max-restarts=5", "--name=n", "t.py", "$(HOME)")
    spec, container = made["Job"]["spec"], container_of(made)
    assert (spec["completions"], spec["backoffLimitPerIndex"]) == (5, 5)
    assert spec["successPolicy"] == {"rules": [{"succeededIndexes": "2-4"}]}
    assert json.loads(container["env"][0]["value"])["cluster"] == {
        "ps": ["n-0.n:2222", "n-1.n:2222"],
        "worker": ["n-2.n:2222", "n-3.n:2222", "n-4.n:2222"],
    }
    assert container["args"] == ["t.py", "$$(HOME)"]
    token = made.pop("Secret")["data"]["token"]
    assert base64.b64decode(token).decode() not in json.dumps(made)
    assert token != objects("t.py")["Secret"]["data"]["token"]


def test_a_pod_takes_its_task_from_the_tf_config_of_tfjob(tmp_path):
    cluster = {"chief": ["localhost:2222"], "worker": ["a.svc:2222", "localhost:2223"]}
    config = {"cluster": cluster, "task": {"type": "worker", "index": 1}, "environment": "cloud"}
    script = tmp_path / "train.py"
    script.write_text("import os, signal\nprint(os.environ['TF_CONFIG'])\nsignal.pause()\n")
    env = {**os.environ, "TF_CONFIG": json.dumps(config)}
    with Launch([*TFMINI, "launch", "--in-pod", script], env=env) as pod:
        assert json.loads(pod.expect(r"\[worker 1\] (.*)")) == config
        pod.process.terminate()
        assert pod.finish() == 128 + signal.SIGTERM


@pytest.mark.scheduler
def test_the_containers_command_trains_on_hosts_with_the_pods_names(start_hosts, tmp_path):
    """The test does the kubelet's part, and the names come late, as they do from cluster DNS."""
    made = objects("--workers=1", "--name=n", "--tls-secret=certificates", EXAMPLE, "--steps=500")
    container, hosts = container_of(made), start_hosts("n-0", "n-1")
    secret = {key: base64.b64decode(data).decode() for key, data in made["Secret"]["data"].items()}
    env = {
        each["name"]: each.get("value") or secret[each["valueFrom"]["secretKeyRef"]["key"]]
        for each in container["env"]
    }
    assert CliRunner().invoke(main, ["certs", str(tmp_path)]).exit_code == 0
    mount = container["volumeMounts"][-1]["mountPath"]
    env = {name: value.replace(mount, str(tmp_path)) for name, value in env.items()}
    env["PATH"] = f"{Path(sys.executable).parent}:{os.environ['PATH']}"
    command = [*container["command"], *container["args"]]
    with ExitStack() as running:
        ps, worker = (
            running.enter_context(
                Launch(host.command(*command), env={**os.environ, **env, "JOB_COMPLETION_INDEX": n})
            )
            for n, host in zip("01", hosts)
        )
        worker.expect("Still waiting for the name n-1.n")
        with (tmp_path / "hosts").open("a") as table:
            table.writelines(f"{host.ip} {host.name}.n\n" for host in hosts)
        assert worker.finish() == 0
        hosts[0].run(*container["livenessProbe"]["exec"]["command"], env={**os.environ, **env})
        assert ps.process.poll() is None
    assert accuracies(worker.text)[0] > 0.9
