"""The rewrites that turn a session's graph into one part for each task. Each is a pure function."""
