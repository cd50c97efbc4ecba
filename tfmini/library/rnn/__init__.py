"""Recurrent networks: cells, wrappers around cells, and the functions that run a cell over time."""

from tfmini.library.rnn.raw import raw_rnn
from tfmini.library.rnn.unrolling import (
    bidirectional_dynamic_rnn,
    dynamic_rnn,
    static_bidirectional_rnn,
    static_rnn,
)

__all__ = [
    "bidirectional_dynamic_rnn",
    "dynamic_rnn",
    "raw_rnn",
    "static_bidirectional_rnn",
    "static_rnn",
]
