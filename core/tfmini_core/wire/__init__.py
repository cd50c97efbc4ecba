"""Tensors and graphs, to and from their protocol messages."""
