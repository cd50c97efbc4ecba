"""The terminal side of the debugger: reading lines, with history and completion."""

from __future__ import annotations

import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager

from tfmini_tools.debugger.commands import Commands, Resume
from tfmini_tools.debugger.views import printable

PROMPT = "tfdbg> "

_terminal = threading.RLock()  # one prompt at a time, whichever threads and debuggers want one


def say(text: str) -> None:
    print(printable(text), flush=True)


def ask(commands: Commands, banner: str) -> Resume | None:
    """Answers lines until one says how to go on. None if the input has ended."""
    with _terminal, _line_editing(commands):
        say(banner)
        while True:
            try:
                line = input(PROMPT)
            except EOFError:
                say("")
                return None
            except KeyboardInterrupt:
                say("\nType `exit` to end the program.")
                continue
            if not sys.stdin.isatty():
                say(line)  # so that a log of piped commands reads as a terminal would
            try:
                answer = commands.execute(line) if line.strip() else ""
            except (Exception, KeyboardInterrupt) as error:  # no typo may cost the user their job
                answer = f"error: {error or type(error).__name__}"
            if isinstance(answer, Resume):
                return answer
            if answer:
                say(answer)


@contextmanager
def _line_editing(commands: Commands) -> Iterator[None]:
    try:
        import readline
    except ImportError:  # a Python built without it still has plain input
        yield
        return
    matches: list[str] = []

    def complete(prefix: str, index: int) -> str | None:
        if not index:
            before = readline.get_line_buffer()[: readline.get_begidx()].split()
            matches[:] = commands.completions(before, prefix)
        return matches[index] if index < len(matches) else None

    completer, delimiters = readline.get_completer(), readline.get_completer_delims()
    readline.set_completer(complete)
    readline.set_completer_delims(" ")  # a tensor's name has slashes and a colon
    is_libedit = "libedit" in (readline.__doc__ or "")
    readline.parse_and_bind("bind ^I rl_complete" if is_libedit else "tab: complete")
    try:
        yield
    finally:
        readline.set_completer(completer)
        readline.set_completer_delims(delimiters)
