"""A cluster's tasks: their addresses, credentials and GPUs, and their ties to a launcher."""
