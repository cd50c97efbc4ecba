"""Measures that are gathered over many batches."""
