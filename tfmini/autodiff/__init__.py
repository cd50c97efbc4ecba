"""Reverse-mode differentiation, which adds the nodes of a gradient to the graph."""
