"""Reverse-mode differentiation, which adds the nodes of a gradient to the graph."""

from tfmini.autodiff.api import AggregationMethod, UnconnectedGradients, gradients, hessians
from tfmini.autodiff.custom import custom_gradient

__all__ = ["AggregationMethod", "UnconnectedGradients", "custom_gradient", "gradients", "hessians"]
