"""Synchronous training: each update is the mean of several workers' gradients."""
