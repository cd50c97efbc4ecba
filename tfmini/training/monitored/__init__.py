"""Training loops that save, stop and recover: monitored sessions, their hooks, and Supervisor."""
