"""Turns a graph into a program of primitives. Nothing here knows the target."""
