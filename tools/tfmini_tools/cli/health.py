"""`tfmini health`."""

import click

from tfmini_core.cluster.addresses import Address
from tfmini_tools.cli.common import ADDRESS


@click.command()
@click.argument("target", type=ADDRESS)
@click.option(
    "--timeout",
    type=click.FloatRange(min=0, min_open=True),
    default=5,
    show_default=True,
    metavar="SECONDS",
    help="How long to wait for the answer.",
)
def health(target: Address, timeout: float) -> None:
    """Exit with 0 if the task at TARGET is serving, or else 1.

    TARGET is written HOST:PORT.
    """
    from tfmini_core.rpc.health import check_health

    check_health(target, timeout)
    click.echo(f"{target} is serving")
