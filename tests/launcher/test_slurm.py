import os
import sys
from contextlib import ExitStack
from pathlib import Path

import pytest
from click.testing import CliRunner

import tfmini as tf
from tests.support.cluster import wait_until
from tests.support.hosts import require_program
from tests.support.launching import ROOT, TFMINI, Launch, accuracies
from tfmini.cli import main
from tfmini.launcher.slurm import Step, expand_counts, expand_hosts


def srun_environment(hosts, counts, node=0, place=0):
    return {
        "SLURM_JOB_ID": "41",
        "SLURM_STEP_ID": "0",
        "SLURM_STEP_NODELIST": hosts,
        "SLURM_STEP_TASKS_PER_NODE": counts,
        "SLURM_NODEID": str(node),
        "SLURM_LOCALID": str(place),
        "TFMINI_TOKEN": "a secret for this test alone",
    }


@pytest.mark.parametrize(
    ("text", "hosts"),
    [
        ("a", "a"),
        ("n[08-10,7],gpu-1", "n08 n09 n10 n7 gpu-1"),
        ("r[1-2]n[1,3].lan", "r1n1.lan r1n3.lan r2n1.lan r2n3.lan"),
    ],
)
def test_host_lists_are_expanded(text, hosts):
    assert expand_hosts(text) == hosts.split()


def test_tasks_are_dealt_across_the_nodes():
    assert expand_counts("2(x3),1,10(x2)") == [2, 2, 2, 1, 10, 10]
    step = Step.read(srun_environment("n[1-3]", "2(x2),1", node=1, place=1))
    assert (step.host, step.place) == ("n2", 1)
    assert step.slots() == [("n1", 0), ("n2", 0), ("n3", 0), ("n1", 1), ("n2", 1)]


@pytest.mark.parametrize(
    ("flags", "changes", "cause"),
    [
        (["--ps=2"], {}, "srun has started 2 tasks, but --ps and --workers need 3"),
        (["--workers=4"], {}, "need 5"),
        ([], {"SLURM_NODEID": "1"}, "disagree"),
        ([], {"TFMINI_TOKEN": None}, "export TFMINI_TOKEN"),
    ],
)
def test_a_step_that_does_not_fit_is_refused(flags, changes, cause):
    env = srun_environment("127.0.0.1", "2") | changes
    result = CliRunner().invoke(main, ["launch", "--slurm", *flags, __file__], env=env)
    assert result.exit_code == 2
    assert cause in result.output


def test_one_tasks_failure_ends_the_others_with_its_status(tmp_path):
    (tmp_path / "train.py").write_text(
        "import os, signal, sys\n"
        "sys.exit(5) if '--job_name=worker' in sys.argv else signal.pause()\n"
    )
    command = [*TFMINI, "launch", "--slurm", "--classic-flags", "--max-restarts=0", "train.py"]
    with ExitStack() as running:
        environments = [os.environ | srun_environment("127.0.0.[1-2]", "1(x2)", n) for n in (0, 1)]
        tasks = [running.enter_context(Launch(command, cwd=tmp_path, env=e)) for e in environments]
        assert [task.finish() for task in tasks] == [5, 5]
    assert "ps 0 has 127.0.0.1:" in tasks[0].text
    assert "worker 0 has 127.0.0.2:" in tasks[1].text
    assert os.listdir(tmp_path) == ["train.py"]


SLURM_CONF = """
ClusterName=test
SlurmctldHost=node1
SlurmUser=root
AuthType=auth/munge
AuthInfo=socket={state}/munge
StateSaveLocation={state}
SlurmdSpoolDir={state}/%n
SlurmctldPidFile={state}/controller.pid
SlurmdPidFile={state}/%n.pid
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
SelectType=select/cons_tres
SlurmdParameters=config_overrides
SchedulerParameters=batch_sched_delay=0,sched_interval=1
MailProg=/bin/true
NodeName=node[1-2] CPUs=2
PartitionName=all Nodes=ALL Default=YES
"""


@pytest.mark.scheduler
@pytest.mark.timeout(600)
def test_the_sample_batch_script_trains_under_real_slurm(start_hosts, tmp_path, monkeypatch):
    require_program("slurmctld")
    state, work = tmp_path / "state", tmp_path / "work"
    state.mkdir()
    work.mkdir()
    (work / "examples").symlink_to(ROOT / "examples")
    (state / "key").write_bytes(os.urandom(128))
    (state / "key").chmod(0o600)
    (state / "slurm.conf").write_text(SLURM_CONF.format(state=state))
    monkeypatch.setenv("SLURM_CONF", str(state / "slurm.conf"))
    monkeypatch.setenv("PATH", f"{Path(sys.executable).parent}:{os.environ['PATH']}")

    first, second = start_hosts("node1", "node2")
    files = [f"--{name}-file={state}/{name}" for name in ("key", "pid", "seed")]
    first.start("munged", "--foreground", "--force", f"--socket={state}/munge", *files)
    wait_until((state / "munge").exists)
    first.start("slurmctld", "-D")
    for node in (first, second):
        node.start("slurmd", "-D")

    sbatch = ["sbatch", "--wait", "--output=log", "examples/between_graph.sbatch", "--steps=600"]
    with Launch(first.command(*sbatch, cwd=work)) as job:
        status = job.finish()
    log = (work / "log").read_text()
    assert status == 0, log
    for task in (
        "ps 0 has node1",
        "worker 0 has node2",
        "worker 1 has node1",
        "worker 2 has node2",
    ):
        assert task in log
    assert len(accuracies(log)) == 3
    assert min(accuracies(log)) > 0.9
    assert tf.train.load_variable(str(work / "checkpoints"), "global_step") >= 600
    assert not list(work.glob(".tfmini-*"))
