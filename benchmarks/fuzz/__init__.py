"""Malformed requests for tasks, and random programs for the compiler."""
