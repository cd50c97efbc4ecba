"""The public surface changes only on purpose: run `make docs`, and read the snapshot's diff.

A line may be added to it. None may go, and a function may only gain optional parameters.
"""

import re

from scripts import describe_surface as surface

RECORDED = surface.SNAPSHOT.read_text().splitlines()


def test_every_recorded_name_keeps_its_parameters():
    recorded = [line for line in RECORDED if line.startswith("tf.")]
    assert [surface.describe(line.partition("(")[0]) for line in recorded] == recorded


def test_no_name_becomes_public_by_accident():
    assert set(surface.public_paths()) - {line.partition("(")[0] for line in RECORDED} == set()


def test_commands_variables_ops_and_fields_are_as_recorded():
    assert surface.other_lines() == [line for line in RECORDED if not line.startswith("tf.")]


def test_the_page_is_up_to_date():
    assert surface.PAGE.read_text() == surface.page()


def test_the_manual_describes_no_variable_that_the_code_does_not_read():
    sources = [surface.ROOT / "docker-compose.yml"]
    for package in ("tfmini", "core", "master", "worker", "ps", "tools"):
        sources += (surface.ROOT / package).rglob("*.py")
    read = {name for path in sources for name in re.findall(r"TFMINI_\w+", path.read_text())}
    assert set(surface.variables()) - read == set()
