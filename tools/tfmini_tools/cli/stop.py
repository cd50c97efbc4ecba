"""`tfmini stop`."""

import click

from tfmini.training.server import stop_server
from tfmini_core.cluster.addresses import Address
from tfmini_tools.cli.common import ADDRESS


@click.command()
@click.argument("targets", type=ADDRESS, nargs=-1, required=True, metavar="TARGET...")
def stop(targets: tuple[Address, ...]) -> None:
    """Stop the task at each TARGET.

    A TARGET is written HOST:PORT. The task's variables are lost.
    """
    for target in targets:
        stop_server(target.target)
