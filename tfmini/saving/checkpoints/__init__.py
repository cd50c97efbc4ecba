"""Saving and restoring variables and meta graphs, and keeping track of the files."""
