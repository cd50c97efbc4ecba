"""The manual is run: each page's Python as one program, and each of its `tfmini` command lines."""

import os
import re
import shlex
import shutil
import subprocess
import sys
from contextlib import closing
from pathlib import Path
from textwrap import dedent

import click
import pytest

import tfmini as tf
from tests.support.launching import TFMINI, Launch
from tfmini_tools.cli import COMMANDS, main
from tfmini_tools.launcher.ports import Ports

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", ROOT / "CONTRIBUTING.md", *sorted((ROOT / "docs").glob("*.md"))]

# What a page takes for granted, with BLOCKS where its own code goes, and what it must have done.
# A page that is not here must be a whole program.
SETTINGS = {
    "checkpoints.md": """
        BLOCKS
        assert tf.Session().run(value) == 1
    """,
    "cluster.md": """
        job_name, task_index = "worker", 0
        BLOCKS
        server.stop()
    """,
    "compiler.md": """
        import os
        os.environ["TFMINI_JIT"] = "1"
        import numpy as np
        import tfmini as tf
        from tfmini_worker.compiler.tracing.lowering import all_lowerings, lowering
        from tfmini_worker.compiler.ir.program import IrTensor
        from tfmini_worker.compiler.ir.sizes import product
        from tfmini_worker.compiler.tracing.trace import Tracer
        from tfmini_worker.numerics.elementwise import ELEMENTWISE, Elementwise
        del all_lowerings()["Tile"], ELEMENTWISE["Softsign"]
        BLOCKS
        x, metadata = tf.placeholder(tf.float32, [2]), tf.RunMetadata()
        options = tf.RunOptions(output_partition_graphs=True)
        result = tf.Session().run(tf.tile(tf.nn.softsign(x), [2]), {x: [1, -3]}, options, metadata)
        assert result.tolist() == [0.5, -0.75, 0.5, -0.75]
        assert {"Softsign", "Tile"} <= set(metadata.compiled_nodes)
    """,
    "debugger.md": """
        from train import *
        BLOCKS
        assert dump.get_tensors("hidden/Relu", 0)[0].shape == (2, 4)
    """,
    "deployment.md": """
        from train import *
        BLOCKS
    """,
    "explain.md": """
        from train import *
        BLOCKS
        assert "tfmini plan" in open("plan.html").read()
    """,
    "profiler.md": """
        from train import *
        BLOCKS
        assert "MatMul" in open("step.json").read()
    """,
    "tensorboard.md": """
        from train import *
        BLOCKS
        assert "tensor_path" in open("logs/projector_config.pbtxt").read()
    """,
}
SHOWN_ADDRESS = r"\b(?:127\.0\.0\.1|ps0|w0|w1):222\d"
# These end by themselves and need nothing but the files in `folder`.
LOCAL_COMMANDS = ("run", "check", "explain", "profile", "debug", "certs")


def fenced(page, languages):
    found = re.findall(r"^```(\w*)\n(.*?)^```", page.read_text(), re.S | re.M)
    return [text for language, text in found if language in languages]


def program_of(page):
    blocks = fenced(page, ["python"])
    if page.name == "compiler.md":  # its first block is a row of a table
        blocks[0] = f"ELEMENTWISE.update({{{blocks[0]}}})"
    setting = dedent(SETTINGS.get(page.name, "BLOCKS"))
    return setting.replace("BLOCKS", "\n".join(blocks)).replace('"/checkpoints/', '"./')


def commands_in(lines):
    """The arguments of each `tfmini` among these lines of shell."""
    pattern = r"(?:^|\$ |\$\(|^srun .*? |-- )tfmini ([^#|)\n]*)"
    return [shlex.split(found) for line in lines for found in re.findall(pattern, line.strip())]


def listed_commands(page):
    shell = "".join(fenced(page, ["", "sh", "console"])).replace("\\\n", "")
    return commands_in(shell.splitlines())


def mentioned_commands(page):
    prose = re.sub(r"^```.*?^```", "", page.read_text(), flags=re.S | re.M)
    return commands_in(" ".join(span.split()) for span in re.findall(r"`([^`]+)`", prose))


def local_commands(page):
    listed = listed_commands(page)
    return [each for each in listed if each[0] in LOCAL_COMMANDS or "--kubernetes" in each]


def pages_with(find):
    return pytest.mark.parametrize("page", [*filter(find, PAGES)], ids=lambda page: page.name)


@pytest.fixture
def folder(tmp_path, monkeypatch):
    """The working folder, with the scripts that the manual names."""
    monkeypatch.chdir(tmp_path)
    Path("package").mkdir()
    for name in ("train.py", "old_script.py", "package/train.py"):
        shutil.copy(ROOT / "tests/fixtures/docs/model.py", name)
    return tmp_path


def run(*command):
    done = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, text=True)
    assert done.returncode == 0, f"{shlex.join(command)}\n{done.stdout}{done.stderr}"


def run_python(program):
    with closing(Ports()) as ports:
        free = {shown: str(ports.reserve()) for shown in re.findall(SHOWN_ADDRESS, program)}
        Path("page.py").write_text(re.sub(SHOWN_ADDRESS, lambda shown: free[shown[0]], program))
        run(sys.executable, "page.py")


RUN_BY_THEIR_OWN_COMMAND = ("cluster.md", "distributed-training.md")


@pages_with(lambda page: fenced(page, ["python"]) and page.name not in RUN_BY_THEIR_OWN_COMMAND)
def test_the_python_runs(page, folder):
    run_python(program_of(page))


def test_the_python_runs_on_the_cluster_that_its_page_starts(folder):
    page = ROOT / "docs/cluster.md"
    arguments = listed_commands(page)[0]
    with closing(Ports()) as ports:
        master = ports.reserve()
        arguments[arguments.index("2222")] = str(master.port)
        with Launch([*TFMINI, *arguments]) as cluster:
            cluster.expect(master.target)
            run_python(program_of(page).replace("grpc://127.0.0.1:2222", master.target))
            cluster.process.terminate()
            assert cluster.finish() == 0


def test_the_python_trains_when_launched_as_its_page_says(folder):
    page = ROOT / "docs/distributed-training.md"
    Path("train.py").write_text(program_of(page))
    run(*TFMINI, *listed_commands(page)[0])
    assert tf.train.load_variable("checkpoints", "global_step") >= 300
    assert tf.train.load_variable("checkpoints", "Variable") == pytest.approx(3, abs=0.6)


def parse(arguments):
    name, *rest = (re.sub("^(HOST:PORT|TARGET)$", "127.0.0.1:2222", each) for each in arguments)
    assert name in COMMANDS
    main.get_command(click.Context(main), name).make_context(name, rest)


@pages_with(lambda page: listed_commands(page) or mentioned_commands(page))
def test_the_command_lines_parse(page, folder):
    os.mkdir("dumps")
    for arguments in listed_commands(page):
        parse(arguments)
    for arguments in mentioned_commands(page):
        try:
            parse(arguments)
        except click.MissingParameter:  # a sentence may name a command and no more
            assert len(arguments) == 1


@pages_with(local_commands)
def test_the_local_command_lines_run(page, folder):
    if page.name == "explain.md":
        run(sys.executable, "train.py")  # for its checkpoint
    for arguments in local_commands(page):
        run(*TFMINI, *arguments)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            titles = re.findall(r"^#+ (.*)", target.read_text(), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", t).lower().replace(" ", "-") for t in titles]
