"""`tfmini cluster`."""

import json
from pathlib import Path

import click

from tfmini_core.graph.devices import task_name
from tfmini_tools.cli.common import Count, LocalPath, stop_signals
from tfmini_tools.launcher.local_cluster import LocalCluster
from tfmini_tools.launcher.signals import describe_exit

_WATCH_SECONDS = 0.5


@click.command()
@click.option("--workers", type=Count(1), default=2, show_default=True, help="How many workers.")
@click.option(
    "--ps",
    type=Count(0),
    default=1,
    show_default=True,
    help="How many parameter servers.",
)
@click.option(
    "--port",
    type=click.IntRange(1, 65535),
    metavar="PORT",
    help="The master's. [default: a free one]",
)
@click.option(
    "--write-spec",
    type=LocalPath(dir_okay=False, writable=True, path_type=Path),
    help="Write the cluster's addresses to this JSON file.",
)
def cluster(workers: int, ps: int, port: int | None, write_spec: Path | None) -> None:
    """Run a master, workers and parameter servers on this machine.

    Once all are serving, it prints the target to give to tf.Session. That is the only line on
    standard output. The tasks listen on loopback and admit only you. Ctrl-C stops them all.
    """
    jobs = {"master": 1, "worker": workers, "ps": ps}
    with stop_signals() as stop_requested, LocalCluster(jobs, port or 0) as local:
        local.start(is_cancelled=lambda: stop_requested.wait(0))
        if write_spec is not None:
            _write(write_spec, json.dumps(local.spec.as_dict(), indent=2) + "\n")
        for (job, index), process in local.processes.items():
            name, address = task_name(job, index), local.address(job, index)
            click.echo(f"{name:<30} {address}  pid {process.pid}", err=True)
        click.echo("Press Ctrl-C to stop. The target for tf.Session is:", err=True)
        click.echo(local.address("master").target)
        while not stop_requested.wait(_WATCH_SECONDS):
            for (job, index), process in local.processes.items():
                if process.poll() == 0:  # by `tfmini stop`, say
                    click.echo(f"{task_name(job, index)} was stopped, so all stop", err=True)
                    return
                if process.returncode is not None:
                    ended = describe_exit(process.returncode)
                    raise click.ClickException(f"{task_name(job, index)} {ended}, so all stop")


def _write(path: Path, text: str) -> None:
    try:
        path.write_text(text)
    except OSError as error:
        raise click.FileError(str(path), error.strerror) from None
