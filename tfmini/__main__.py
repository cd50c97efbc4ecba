"""`python -m tfmini` is the `tfmini` command."""

from tfmini_tools.cli import main

main(prog_name="tfmini")
