"""Queues, the readers that take file names from them, and the threads that keep them filled."""
