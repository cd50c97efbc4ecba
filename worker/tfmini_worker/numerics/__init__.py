"""Formulas and numerical methods that the kernels and the compiler share."""
