"""Probability distributions whose parameters are tensors."""
