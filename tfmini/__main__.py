"""`python -m tfmini` is the `tfmini` command."""

from tfmini.cli import main

main(prog_name="tfmini")
