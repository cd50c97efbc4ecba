"""A public namespace is no file of `tfmini/`, yet it can be imported by its path."""

from scripts.describe_surface import NAMESPACES
from tests.support.scripts import run_python

OTHERS = "tf.compat.v1 tf.python.ops.array_ops tf.examples.tutorials.mnist.input_data"


def test_each_path_gives_the_one_module_that_the_attribute_does():
    paths = [f"tfmini{each[2:]}" for each in f"{NAMESPACES} {OTHERS}".split()]
    run_python(
        f"""
        import collections, importlib, sys, tfmini
        for path in {paths}:
            assert importlib.import_module(path) is eval(path), path
        ours = {{id(x): x for name, x in sys.modules.items() if name.startswith("tfmini.")}}
        files = collections.Counter(vars(x).get("__file__") for x in ours.values())
        assert [file for file, count in files.items() if file and count > 1] == []
        """
    )


def test_importing_tfmini_loads_no_tool_and_no_back_end():
    loaded = run_python("import sys, tfmini; print(*{x.partition('.')[0] for x in sys.modules})")
    assert {x for x in loaded.split() if x.startswith("tfmini")} == {"tfmini", "tfmini_core"}
