"""Gives each node a task, and then one of that task's devices."""
