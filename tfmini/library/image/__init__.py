"""Ops on a `[height, width, channels]` image, or on a batch of them."""
