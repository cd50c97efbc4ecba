"""What the commands that run a script share: catching mistakes before the script starts."""

from __future__ import annotations

import difflib
import os
import re
import warnings
import zipfile
from pathlib import Path
from typing import Any

import click
from click.core import ParameterSource

from tfmini_core.formats.paths import local_path
from tfmini_tools.scripts import python2
from tfmini_tools.scripts.notebooks import NOTEBOOK_ADVICE, is_notebook


class ScriptCommand(click.Command):
    """A command whose own options come before SCRIPT, and whose script's come after it."""

    allow_interspersed_args = False

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        try:
            return super().parse_args(ctx, args)
        except click.NoSuchOption as error:
            own = [name for option in self.params for name in option.opts]
            if difflib.get_close_matches(error.option_name, own, cutoff=0.8):
                raise
            advice = "The script's own options go after its name."
            raise click.UsageError(f"No such option '{error.option_name}'. {advice}", ctx) from None

    def invoke(self, ctx: click.Context) -> Any:
        if script := ctx.params["script"]:
            script = ctx.params["script"] = local_path(script)
        for flag in self._misplaced(ctx):
            if not mentions(script, flag):
                click.echo(
                    f"tfmini: {flag} comes after {script}, so the script gets it. "
                    f"If it is for `tfmini {self.name}`, put it before {script}.",
                    err=True,
                )
        return super().invoke(ctx)

    def _misplaced(self, ctx: click.Context) -> list[str]:
        passed = {argument.partition("=")[0] for argument in ctx.params["args"]}
        return [
            flag
            for option in self.params
            if isinstance(option, click.Option)
            and ctx.get_parameter_source(option.name or "") is ParameterSource.DEFAULT
            for flag in option.opts
            if flag in passed and flag != "-m"  # which scripts often have, and nobody misplaces
        ]


def mentions(script: str, setting: str) -> bool:
    """Whether the script has this flag or variable in quotes. One that cannot be read may have."""
    if not (os.path.isfile(script) and os.access(script, os.R_OK)):
        return True
    name = re.escape(setting.lstrip("-"))
    return bool(re.search(rf"[\"']-*{name}[\"']", Path(script).read_text(errors="replace")))


class CannotRun(click.ClickException):
    exit_code = 2  # as `python` gives

    def __init__(self, script: str, cause: str) -> None:
        super().__init__(f"cannot run '{script}': {cause}")


def check_runnable(script: str, *, is_module: bool = False) -> None:
    if is_module:
        if script.endswith(".py") and os.path.isfile(script):
            raise CannotRun(script, "-m takes a module's name, so leave it out for a file")
    elif not os.path.exists(script):
        raise CannotRun(script, "there is no such file" + _nearest(script))
    elif not os.access(script, os.R_OK):
        raise CannotRun(script, "it may not be read")
    elif os.path.isdir(script) and not any(Path(script).glob("__main__.py*")):
        raise CannotRun(script, "it is a folder with no __main__.py; name a script in it")
    elif is_notebook(script):
        raise CannotRun(script, NOTEBOOK_ADVICE)


def _nearest(script: str) -> str:
    path = Path(script)
    names = [each.name for each in path.parent.glob("*.py")]
    nearest = difflib.get_close_matches(f"{path.stem}.py", names, n=1, cutoff=0.75)
    return f"; did you mean '{path.parent / nearest[0]}'?" if nearest else ""


def check_syntax(script: str) -> None:
    """For a script that is about to run many times over, and would fail the same way in each."""
    if not os.path.isfile(script) or zipfile.is_zipfile(script):
        return
    try:
        with warnings.catch_warnings(action="ignore"):
            compile(Path(script).read_bytes(), script, "exec", dont_inherit=True)
    except (SyntaxError, ValueError) as error:  # before 3.11.4, a null byte gives the latter
        cause = str(error)
        if isinstance(error, SyntaxError):
            cause = f"line {error.lineno or 1}: {python2.explain(error) or error.msg}"
        raise CannotRun(script, cause) from None
