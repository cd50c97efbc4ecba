import shlex

import pytest
from click.testing import CliRunner

from tests.support.oracle import require
from tfmini_tools.cli import main


@pytest.fixture
def make_certs(tmp_path):
    """Runs `tfmini certs`, and gives the settings that it printed."""
    require("cryptography")

    def make(folder, *flags):
        result = CliRunner().invoke(main, ["certs", str(tmp_path / folder), *flags])
        assert result.exit_code == 0, result.output
        return dict(shlex.split(line)[1].split("=", 1) for line in result.stdout.splitlines())

    return make


@pytest.fixture
def using(monkeypatch):
    """`using(TFMINI_TOKEN="x")` replaces whatever the call before it set."""
    names = set()

    def use(**settings):
        for name in names:
            monkeypatch.delenv(name, raising=False)
        names.update(settings)
        for name, value in settings.items():
            monkeypatch.setenv(name, str(value))

    return use
