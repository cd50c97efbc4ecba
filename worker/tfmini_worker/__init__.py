"""The worker: runs one task's part of each step."""
