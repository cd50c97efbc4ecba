"""Chooses between the NumPy kernels and compiled code, for a graph or for a loop."""
