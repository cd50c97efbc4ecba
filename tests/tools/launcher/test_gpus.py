"""`--gpus` on this machine. Each scheduler's part is tested beside the rest of that scheduler."""

import os
import re
import sys
from pathlib import Path

import pytest
from click.testing import CliRunner

import tfmini as tf
from tests.support.launching import (
    CARDS,
    EXAMPLE,
    TFMINI,
    Launch,
    accuracies,
    gpu_reports,
    with_cards,
)
from tfmini_core.cluster.spec import ClusterSpec
from tfmini_tools.cli import main
from tfmini_tools.launcher import gpus
from tfmini_tools.launcher.job import TaskId, TrainingJob
from tfmini_worker.gpu.devices import has_cuda_plugin

VISIBLE = "CUDA_VISIBLE_DEVICES"


@pytest.fixture(autouse=True)
def simulated(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("TFMINI_GPU", "simulate")
    monkeypatch.delenv(VISIBLE, raising=False)


def test_each_worker_has_its_own_card_through_a_restart_and_the_ps_has_none():
    env = os.environ | {VISIBLE: "1,0", "TFMINI_TF32": "1"}
    with Launch([*TFMINI, "launch", "--gpus=1", CARDS, "--crash-once=1"], env=env) as job:
        assert job.finish() == 0
    assert gpu_reports(job.text) == {
        "ps 0": [with_cards(tf32="1")],
        "worker 0": [with_cards(1, tf32="1")],
        "worker 1": [with_cards(0, tf32="1")] * 2,
    }
    assert re.search(r"worker 0 has \S+, pid \d+, GPU 1\n", job.text)


def test_the_example_trains_on_gpu_workers_and_only_they_load_jax(tmp_path):
    def has_jax(pid):
        return "jaxlib" in Path(f"/proc/{pid}/maps").read_text()

    words = ["--workers=2", "--ps=1", "--gpus=1", EXAMPLE, "--checkpoints=.", "--steps=600"]
    with Launch([*TFMINI, "launch", *words], env=os.environ | {"TFMINI_DEBUG": "passes"}) as job:
        job.expect(r"\[worker 0\] starting at step")
        pids = [job.pid("worker 0"), job.pid("ps 0"), job.process.pid]
        assert [*map(has_jax, pids)] == [True, False, False]
        assert job.finish() == 0
    placed = re.findall(r"dense/MatMul = .*/job:worker\S*/(task:\d/device:\S+)", job.text)
    assert set(placed) == {"task:0/device:GPU:0", "task:1/device:GPU:0"}
    assert len(accuracies(job.text)) == 2
    assert min(accuracies(job.text)) > 0.9
    assert tf.train.load_variable(str(tmp_path), "global_step") >= 600


@pytest.mark.parametrize(
    ("count", "users", "ps", "worker"),
    [(None, None, "", None), (None, "1", "1", "1"), (0, None, "", ""), (0, "1", "", "")],
)
def test_what_the_tasks_see_when_none_is_dealt_a_card(count, users, ps, worker, monkeypatch):
    if users is not None:
        monkeypatch.setenv(VISIBLE, users)
    job, cluster = (
        TrainingJob("train.py", gpus=count),
        ClusterSpec({"ps": ["a:1"], "worker": ["b:1"]}),
    )
    settings = [job.environment(TaskId(name, 0), cluster, 1) for name in ("ps", "worker")]
    assert [each.get(VISIBLE, users) for each in settings] == [ps, worker]


@pytest.mark.parametrize(
    ("flags", "env", "message"),
    [
        ("--gpus=-1", {}, "-1 is not in the range"),
        ("--gpus=0.5", {}, "'0.5' is not a whole number"),
        ("--gpus=2", {}, "needs 4 GPUs for 2 workers, but this machine has 2; lower --gpus"),
        ("--gpus=1", {VISIBLE: "1,1"}, f"needs 2 GPUs for 2 workers, but {VISIBLE} is '1,1'"),
        ("--gpus=1", {VISIBLE: ""}, f"{VISIBLE} is ''"),
        ("--gpus=1", {VISIBLE: "0,5"}, "only 1 of the cards 0,5"),
        ("--gpus=1", {"TFMINI_GPU": "0"}, "TFMINI_GPU turns GPUs off"),
        ("", {"TFMINI_GPU": "simulated"}, "set it to 0 or simulate"),
    ],
)
def test_a_demand_that_cannot_be_met_is_refused_before_anything_starts(flags, env, message):
    Path("train.py").write_text("open('started', 'w')  # TF_CONFIG")
    result = CliRunner().invoke(main, ["launch", *flags.split(), "train.py"], env=env)
    assert result.exit_code == 2
    assert message in result.output
    assert not Path("started").exists()


@pytest.mark.skipif(has_cuda_plugin(), reason="the gpu extra is installed")
def test_a_missing_extra_is_refused_with_its_fix():
    result = CliRunner().invoke(main, ["launch", "--gpus=1", CARDS], env={"TFMINI_GPU": None})
    assert result.exit_code == 2
    assert 'without its gpu extra; run pip install ".[gpu]"' in result.output


def use_probe(monkeypatch, code):
    monkeypatch.setattr(gpus, "PROBE", [sys.executable, "-S", "-c", code])


@pytest.mark.parametrize(
    ("visible", "each", "rank", "shares", "opened"),
    [
        ("GPU-a, GPU-b,3,1,2", 2, None, ["GPU-a,GPU-b", "3,1"], ["GPU-a,GPU-b,3,1"]),
        ("4,5,6,7", 2, 1, ["4,5", "6,7"], ["6,7"]),
        ("MIG-a,MIG-b", 1, None, ["MIG-a", "MIG-b"], ["MIG-a", "MIG-b"]),
        ("0,1", 0, None, ["", ""], []),
    ],
)
def test_listed_cards_are_dealt_in_order_and_no_other_is_opened(
    visible, each, rank, shares, opened, monkeypatch
):
    """No card here has a UUID, so a stand-in for the probe finds all that it is shown."""
    use_probe(
        monkeypatch,
        f"import os; shown = os.environ['{VISIBLE}']; print(shown, file=open('opened', 'a'))\n"
        f"""print('[%d, "", ""]' % len(shown.split(',')))""",
    )
    Path("opened").touch()
    dealt = gpus.assign(gpus.GpuRequest(each, 2, ""), {VISIBLE: visible}, pytest.fail, rank)
    assert [",".join(share) for share in dealt] == shares
    assert Path("opened").read_text().split() == opened


def test_a_slow_driver_is_named_and_one_that_crashes_is_quoted(monkeypatch):
    use_probe(
        monkeypatch,
        "import os, sys, time\n"
        "while not os.path.exists('said'): time.sleep(0.01)\n"
        "sys.exit('a long story\\nthe end of it')",
    )
    monkeypatch.setattr(gpus, "FIRST_NOTICE_SECONDS", 0.01)
    with pytest.raises(ValueError, match=r"exited with status 1 \(the end of it\); check"):
        gpus.assign(gpus.GpuRequest(1, 1, ""), {}, Path("said").write_text)
    assert "still waiting for JAX to count the GPUs" in Path("said").read_text()
