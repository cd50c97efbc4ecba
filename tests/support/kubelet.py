"""Does the kubelet's part for the manifests of `tfmini launch --kubernetes`, on test hosts."""

import base64
import json
import os
import sys
from contextlib import ExitStack
from pathlib import Path

from click.testing import CliRunner

from tests.support.launching import Launch
from tfmini_tools.cli import main


def objects(*words):
    """By kind, and by what a name has after the Secret's."""
    result = CliRunner().invoke(main, ["launch", "--kubernetes", "--image=trainer:1", *words])
    assert result.exit_code == 0, result.output
    items = json.loads(result.output)["items"]
    name = items[0]["metadata"]["name"]
    return {item["kind"] + item["metadata"]["name"].removeprefix(name): item for item in items}


def container_of(made, job="Job"):
    return made[job]["spec"]["template"]["spec"]["containers"][0]


class Kubelet(ExitStack):
    """Folders stand for the mounts. The volume is root's, as a new NFS export is."""

    def __init__(self, made, hosts, folder):
        super().__init__()
        self.volume, self._secret = folder / "volume", folder / "secret"
        self._made, self._hosts = made, hosts
        self.job_uid = "uid"
        for each in (self.volume, self._secret):
            each.mkdir(mode=0o755)
        for name, data in made["Secret"]["data"].items():
            (self._secret / name).write_bytes(base64.b64decode(data))

    def start(self, index, job="Job", host=None):
        pod, container = self._made[job]["spec"]["template"]["spec"], container_of(self._made, job)
        env = {each["name"]: self._value(each) for each in container.get("env", ())}
        env["PATH"] = f"{Path(sys.executable).parent}:{os.environ['PATH']}"
        env["JOB_COMPLETION_INDEX"] = str(index)
        words = [self._expand(word) for word in (*container["command"], *container.get("args", ()))]
        host = host or self._hosts[index]
        command = host.command(*self._as_its_user(pod, container), *words)
        return self.enter_context(Launch(command, env=os.environ | env))

    def action_on(self, status):
        """What the Job's failure policy says of a pod that was not evicted."""
        for rule in self._made["Job"]["spec"]["podFailurePolicy"]["rules"]:
            codes = rule.get("onExitCodes")
            if status and codes and (status in codes["values"]) == (codes["operator"] == "In"):
                return rule["action"]
        return "Count" if status else "Succeed"

    def _as_its_user(self, pod, container):
        # It may read anything too, since this Python may be in root's home.
        added = ["dac_read_search", *container["securityContext"]["capabilities"].get("add", ())]
        kept = ",".join(["-all", *(f"+{name.lower()}" for name in added)])
        user = pod["securityContext"]["runAsUser"]
        sets = [f"--{name}={kept}" for name in ("inh-caps", "ambient-caps", "bounding-set")]
        sets.append("--securebits=+no_setuid_fixup")  # or `access` would overlook them
        return ["setpriv", f"--reuid={user}", f"--regid={user}", "--clear-groups", *sets]

    def _value(self, variable):
        match variable:
            case {"valueFrom": {"secretKeyRef": {"key": key}}}:
                return (self._secret / key).read_text()
            case {"valueFrom": {"fieldRef": _}}:
                return self.job_uid
        return self._expand(variable["value"])

    def _expand(self, text):
        text = text.replace("/etc/tfmini", str(self._secret)).replace("$(JOB_UID)", self.job_uid)
        return text.replace("/checkpoints", str(self.volume))
