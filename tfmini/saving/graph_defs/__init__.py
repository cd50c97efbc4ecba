"""Graphs to and from GraphDef messages."""
