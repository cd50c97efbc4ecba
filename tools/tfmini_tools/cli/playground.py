"""`tfmini playground`."""

import errno
import os
import sys
import threading
import webbrowser

import click

from tfmini_tools.cli.common import stop_signals

_USUAL_PORT = 6007  # the same every time, so that a shared address opens on another machine


@click.command()
@click.option(
    "--port",
    type=click.IntRange(0, 65535),
    metavar="PORT",
    help=f"On 127.0.0.1.  [default: {_USUAL_PORT}, or any that is free]",
)
@click.option("--no-browser", is_flag=True, help="Only print the page's address.")
def playground(port: int | None, no_browser: bool) -> None:
    """Train a small network in your browser, and watch it learn."""
    from tfmini_tools.playground.server import PlaygroundServer

    try:
        server = PlaygroundServer(_USUAL_PORT if port is None else port)
    except OSError as error:
        if port is not None or error.errno != errno.EADDRINUSE:
            cause = f"cannot listen on port {port or _USUAL_PORT}: {error.strerror}"
            raise click.ClickException(f"{cause}; choose another with --port") from None
        server = PlaygroundServer()
    with stop_signals() as stop, server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        click.echo(f"The playground is at {server.url} (Ctrl-C stops it)")
        if not no_browser and _has_desktop():
            threading.Thread(target=webbrowser.open, args=[server.url], daemon=True).start()
        stop.wait()
        server.shutdown()


def _has_desktop() -> bool:
    """Without one, `webbrowser` would take over the terminal with a text browser."""
    return sys.platform != "linux" or not {"DISPLAY", "WAYLAND_DISPLAY"}.isdisjoint(os.environ)
