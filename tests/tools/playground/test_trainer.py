"""The playground's network learns, wherever it runs, and the exported script is that network."""

import base64
import json
import subprocess
import sys
from contextlib import closing

import numpy as np
import pytest

from tfmini_tools.playground import choices
from tfmini_tools.playground.export import script
from tfmini_tools.playground.settings import Settings
from tfmini_tools.playground.trainer import GRID, PIXELS, Trainer


@pytest.fixture(autouse=True)
def without_compiling(monkeypatch):
    monkeypatch.setenv("TFMINI_JIT", "0")  # many small networks, each trained only briefly


def trained(query, epochs, target=""):
    """The first frame and the last."""
    with closing(Trainer(Settings.parse(query), target)) as trainer:
        first = trainer.frame()
        for _ in range(epochs):
            trainer.train()
        return first, trainer.frame()


@pytest.mark.parametrize("data", choices.DATA_SETS)
def test_each_data_set_is_learned(data):
    features = ",".join(choices.FEATURES)
    query = f"data={data}&features={features}&layers=8,8&optimizer=adam&rate=0.03&batch=50"
    first, last = trained(query, 30)
    assert last["losses"][0] < first["losses"][0] / 2
    assert last["epoch"] == 30 and last["steps"] == 150


@pytest.mark.parametrize("optimizer", choices.OPTIMIZERS)
def test_each_optimizer_learns(optimizer):
    first, last = trained(f"data=clusters&optimizer={optimizer}&rate=0.1&batch=25", 3)
    assert last["losses"][1] < first["losses"][1] * 0.9


@pytest.mark.parametrize("kind", ["l1", "l2"])
def test_regularization_shrinks_the_weights(kind):
    def size(query):
        return np.abs(trained(f"layers=&penalty=1&{query}", 2)[1]["weights"][0]).sum()

    assert size(f"data=clusters&regularization={kind}") < size("data=clusters") * 0.75


def test_the_picture_is_the_network_s_answer_with_y_upwards():
    _, frame = trained("data=plane&layers=&activation=linear", 1)
    picture = np.frombuffer(base64.b64decode(frame["pictures"]), np.uint8) / 127 - 1
    expected = GRID @ np.array(frame["weights"][0])[:, 0] + frame["biases"][0]
    np.testing.assert_allclose(picture, expected.clip(-1, 1), atol=0.005)
    assert GRID[0, 1] > GRID[PIXELS, 1] and GRID[0, 0] < GRID[1, 0]


def test_a_network_that_blows_up_still_gives_a_frame():
    _, frame = trained("data=plane&activation=linear&rate=10", 2)
    assert frame["losses"] is None
    json.dumps(frame, allow_nan=False)


def test_a_cluster_trains_as_one_process_does(start_servers):
    query = "batch=49&split=10&regularization=l2"  # the last batch leaves one worker no rows
    _, local = trained(query, 4)
    _, spread = trained(f"{query}&place=cluster", 4, start_servers(worker=2, ps=1).target())
    np.testing.assert_allclose(spread["weights"][0], local["weights"][0], atol=1e-5)


@pytest.mark.parametrize(
    ("query", "place"),
    [
        ("data=hills&features=xy,sin_x&optimizer=adagrad_da&activation=linear", "local"),
        ("data=spiral&optimizer=adam&regularization=l1&batch=40&seed=7&noise=20", "cluster"),
    ],
)
def test_the_exported_script_gives_the_page_s_losses(tmp_path, query, place):
    (tmp_path / "playground.py").write_text(script(Settings.parse(f"{query}&place={place}")))
    command = [sys.executable, "playground.py", "3"]
    words = subprocess.check_output(command, cwd=tmp_path, text=True).replace(",", "").split()
    losses = [float(words[3]), float(words[-1])]
    assert losses == pytest.approx(trained(query, 3)[1]["losses"], abs=1e-4)
