"""What each command prints, and what it says of a line that it cannot follow."""

import numpy as np
import pytest

import tfmini as tf
from tfmini_tools.debugger.commands import Resume
from tfmini_tools.debugger.views import printable


@pytest.fixture
def say(watcher):
    x = tf.placeholder(tf.float32, [2, 3], "x")
    root = tf.sqrt(x - 1, "root")
    count = tf.while_loop(lambda i: i < 70, lambda i: tf.add(i, 1, "next"), [0])
    with tf.Session() as session:
        watcher.run(
            session, [tf.reduce_sum(root, name="total"), count], {x: [[0, 1, 2], [5, 10, 17]]}
        )
    return watcher.say


def names(table):
    return [line.split()[0] for line in table.splitlines()[1:]]


def test_listing(say):
    assert names(say("lt -f has_inf_or_nan")) == ["root:0", "total:0"]
    assert names(say("lt -t Sub|Sqrt")) == ["sub:0", "root:0"]
    assert "1 NaN, 0 to 4" in say("lt -n root")
    assert say("lt -d job:ps") == "No tensor matches."
    assert "and 10 more" in say("lt -n next:0") and len(names(say("lt -n next:0 -a"))) == 70


def test_printing_and_slicing(say, tmp_path):
    assert say("pt x[1, ::2]").endswith("[ 5. 17.]")
    assert say("pt root:0[..., -1]").endswith("[1. 4.]")
    assert say("pt while/next@3").endswith("\n4") and say("pt while/next -n 0").endswith("\n1")
    assert "the last of 70 values" in say("pt while/next")
    say(f"pt x[0] -w {tmp_path}/x.npy")
    assert np.load(tmp_path / "x.npy").tolist() == [0, 1, 2]


def test_nodes(say):
    info = say("ni root")
    for fact in ("Sqrt 'root'", "device:CPU:0", 'tf.sqrt(x - 1, "root")', "sub:0", "total (Sum)"):
        assert fact in info
    assert names(say("li root -d 2")) == ["sub", "x", "sub/y"]
    assert names(say("lo x -d 5")) == ["sub", "root", "total"]
    assert "while/Enter" in names(say("li while/Exit -d 1000"))


def test_going_on(say):
    assert say("run -t 5") == Resume(5)
    assert say("r -f has_inf_or_nan") == Resume(None, "has_inf_or_nan")
    assert "--till_filter_pass" in say("help run") == say("run -h")


def test_bad_lines(say):
    for line, complaint in {
        "jump": "no command 'jump'",
        "run -t 0": "from 1 up",
        "run -f nothing": "only has_inf_or_nan",
        "run -n -f has_inf_or_nan": "cannot go with -n",
        "pt": "usage: print_tensor",
        "pt missing": "no node named 'missing'",
        "pt x:1": "had no value",
        "pt x[len(a)]": "not an index or a slice",
        "pt while/next@70": "only while/next:0@0 to while/next:0@69",
        "pt x -n 1": "had 1 value",
    }.items():
        with pytest.raises(ValueError, match=complaint):
            say(line)


def test_control_characters_are_shown_as_text():
    assert printable("a\x1b[2J\nb") == "a\\x1b[2J\nb"
