"""Runs programs as `tfmini run` does, all in one process: `python on_tfmini.py FOLDER PROGRAM...`.

Each one runs in FOLDER/NAME and prints to FOLDER/NAME.txt.
"""

import contextlib
import os
import sys
from pathlib import Path

import tfmini
from tfmini_tools.scripts.script import run_script

if __name__ == "__main__":
    folder, *programs = map(Path, sys.argv[1:])
    for program in programs:
        os.chdir(folder / program.stem)
        tfmini.reset_default_graph()
        with open(f"../{program.stem}.txt", "w") as output, contextlib.redirect_stdout(output):
            if status := run_script(str(program)):
                print("failed with status", status)
