"""Weighted losses, and the collection that sums them."""
