"""`tfmini run`."""

import sys

import click

from tfmini_tools.cli.scripts import ScriptCommand, check_runnable


@click.command(cls=ScriptCommand)
@click.option("-m", "is_module", is_flag=True, help="SCRIPT is a module's name, as for python -m.")
@click.argument("script")
@click.argument("args", nargs=-1, type=click.UNPROCESSED)
def run(script: str, args: tuple[str, ...], is_module: bool) -> None:
    """Run a TensorFlow 1.x script with no edit.

    `import tensorflow` gives tfmini in SCRIPT, in its modules and in its child processes.
    Everything after SCRIPT is passed to it.
    """
    from tfmini_tools.scripts.script import run_script

    check_runnable(script, is_module=is_module)
    sys.exit(run_script(script, args, is_module=is_module))
