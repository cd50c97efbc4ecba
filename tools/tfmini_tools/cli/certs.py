"""`tfmini certs`."""

import os
import shlex
from pathlib import Path

import click

from tfmini_core.formats.files import os_errors
from tfmini_tools.cli.common import LocalPath
from tfmini_tools.launcher import credentials


@click.command()
@click.argument("folder", type=LocalPath(file_okay=False, path_type=Path))
@click.option(
    "--host",
    "hosts",
    multiple=True,
    metavar="NAME_OR_IP",
    help="A host that tasks run on; repeat it for each. [default: any host]",
)
@click.option(
    "--days",
    type=click.IntRange(1, 36500),
    default=365,
    show_default=True,
    metavar="N",
    help="How long they are valid.",
)
def certs(folder: Path, hosts: tuple[str, ...], days: int) -> None:
    """Write a set of TLS certificates for one cluster into FOLDER.

    It prints the settings for tasks, so `eval "$(tfmini certs FOLDER)"` turns mutual TLS on for all
    that this shell starts. A client on its own needs only ca.pem, client.pem and client.key.
    """
    from tfmini_tools.launcher import certificates  # whose library is slow to import

    try:
        files = certificates.make_set(hosts, days)
    except ValueError as error:
        raise click.BadParameter(str(error), param_hint="--host") from None
    for name in files:
        if os.path.lexists(folder / name):
            raise click.ClickException(
                f"{folder / name} exists, and a cluster may be using it; choose another folder"
            )
    with os_errors("write", folder):
        folder.mkdir(parents=True, exist_ok=True)
        credentials.write(files, folder)
    click.echo(f"Wrote {', '.join(files)} to {folder}, good for {days} days.", err=True)
    for setting, value in credentials.tls_settings(folder.resolve()).items():
        if not (hosts and setting == "TFMINI_TLS_NAME"):
            click.echo(f"export {setting}={shlex.quote(value)}")
