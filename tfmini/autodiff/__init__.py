"""Reverse-mode differentiation, which adds the nodes of a gradient to the graph."""

from tfmini.autodiff.api import AggregationMethod, UnconnectedGradients, gradients

__all__ = ["AggregationMethod", "UnconnectedGradients", "gradients"]
