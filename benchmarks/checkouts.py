"""Lets a child process import the tfmini of a given checkout, whatever is installed."""

import os
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]


def source_folders(checkout: Path) -> list[Path]:
    return [checkout / folder for folder in (".", "core", "master", "worker", "ps", "tools")]


def python_path(checkout: Path = ROOT) -> dict[str, str]:
    """The environment variable that puts the checkout's packages before all others."""
    entries = [*map(str, source_folders(checkout)), os.environ.get("PYTHONPATH")]
    return {"PYTHONPATH": os.pathsep.join(filter(None, entries))}


def require_imported_from(checkout: Path) -> None:
    """Exits if this process has loaded one of tfmini's packages from anywhere else."""
    for name, module in list(sys.modules.items()):
        if name.startswith("tfmini") and "." not in name:
            folder = Path(module.__path__[0]).parent
            if folder not in source_folders(checkout):
                sys.exit(f"{name} was imported from {folder}, and not from {checkout}")
