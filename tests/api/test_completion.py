"""An editor, which reads the source and runs none of it, knows the public names."""

import pytest

from scripts.describe_surface import SNAPSHOT
from tests.support.oracle import require


def typed(text):
    jedi = require("jedi")
    return jedi.Script(f"import tfmini as tf\n{text}", environment=jedi.InterpreterEnvironment())


@pytest.mark.parametrize("namespace", ["tf", "tf.train"])
def test_every_public_name_is_offered(namespace):
    paths = [line.partition("(")[0].rpartition(".") for line in SNAPSHOT.read_text().splitlines()]
    public = {name for owner, _, name in paths if owner == namespace}
    assert len(public) > 50
    assert public - {each.name for each in typed(f"{namespace}.").complete()} == set()


def test_a_call_shows_its_parameters():
    (signature,) = typed("tf.train.AdamOptimizer().minimize(").get_signatures()
    assert [each.name for each in signature.params][:2] == ["loss", "global_step"]
