"""`tfmini profile`."""

import os
import sys
from pathlib import Path

import click

from tfmini_tools.cli.common import LocalPath
from tfmini_tools.cli.scripts import ScriptCommand, check_runnable
from tfmini_tools.launcher.signals import terminate_as_interrupt


@click.command(cls=ScriptCommand)
@click.option(
    "-o",
    "--output",
    type=LocalPath(dir_okay=False, writable=True, resolve_path=True, path_type=Path),
    default="profile.html",
    show_default=True,
    help="Where to write the report.",
)
@click.option("-m", "is_module", is_flag=True, help="SCRIPT is a module's name, as for python -m.")
@click.argument("script")
@click.argument("args", nargs=-1, type=click.UNPROCESSED)
def profile(output: Path, is_module: bool, script: str, args: tuple[str, ...]) -> None:
    """Run a script, and write a page of where its time goes.

    Everything after SCRIPT is passed to it. Stop a long job with Ctrl-C: the report is still
    written.
    """
    from tfmini_tools.profiler import findings, report
    from tfmini_tools.profiler.recording import recording
    from tfmini_tools.scripts.script import run_script

    check_runnable(script, is_module=is_module)
    if not os.access(output.parent, os.W_OK):  # before the run, and not after it
        raise click.BadParameter(f"cannot write in '{output.parent}'", param_hint="--output")
    own_process = os.getpid()
    with terminate_as_interrupt(), recording() as record:
        status = run_script(script, args, is_module=is_module)
    if os.getpid() != own_process:  # a child that the script forked
        sys.exit(status)
    profiles = report.ranked_profiles(record)
    if not profiles:
        click.echo(
            "tfmini: the script ran no step in this process, so there is no report", err=True
        )
        sys.exit(status or 1)
    output.write_text(report.render(os.path.basename(script), record, profiles), "utf-8")
    click.echo(findings.summary(profiles[0]), err=True)
    click.echo(f"The report is in {output}", err=True)
    sys.exit(status)
