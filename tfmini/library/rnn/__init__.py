"""Recurrent networks: cells, wrappers around cells, and the functions that run a cell over time."""
