"""Checkpoints: saving and restoring variables, keeping track of the files, and reading them."""

from tfmini.train.checkpoints.reading import *
from tfmini.train.checkpoints.saver import *
from tfmini.train.checkpoints.state import *

# Spelled out, because editors and mypy cannot follow a list that is computed.
__all__ = [
    "CheckpointReader", "NewCheckpointReader", "Saver", "SaverDef", "checkpoint_exists",
    "checkpoints_iterator", "generate_checkpoint_state_proto", "get_checkpoint_mtimes",
    "get_checkpoint_state", "init_from_checkpoint", "latest_checkpoint", "list_variables",
    "load_checkpoint", "load_variable", "remove_checkpoint", "update_checkpoint_state",
    "warm_start",
]  # fmt: skip
