"""The interfaces of the master and the worker, and the values that pass through them."""
