"""Optimizers, servers and training loops."""
