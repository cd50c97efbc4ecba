"""What a task tells its operator: its status over gRPC, and its metrics over HTTP."""
