import json
import subprocess
import sys
from pathlib import Path

import pytest

import tfmini
from tests.support.oracle import tensorflow

MODELS = Path(__file__).with_name("models.py")


@pytest.mark.parametrize("mode", ["reference", "resource"])
def test_tensorflows_client_gets_its_own_losses_from_our_cluster(mode, start_cluster, tmp_path):
    tensorflow()
    target = start_cluster(worker=1, ps=2).target()
    done = subprocess.run(
        [sys.executable, MODELS, target, mode, tmp_path], capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr[-3000:]
    results = json.loads(done.stdout.splitlines()[-1])
    assert all(isinstance(theirs, list) for _, theirs in results.values()), results
    wrong = {
        name: pair for name, pair in results.items() if pair[0] != pytest.approx(pair[1], rel=1e-3)
    }
    assert wrong == {}


def test_reset_from_tensorflows_client_clears_the_variables(start_cluster):
    target = start_cluster(worker=1).target()
    v = tfmini.Variable(1)
    tfmini.Session(target).run(v.initializer)
    assert tfmini.Session(target).run(v) == 1
    tensorflow().Session.reset(target)
    with pytest.raises(tfmini.errors.FailedPreconditionError):
        tfmini.Session(target).run(v)
