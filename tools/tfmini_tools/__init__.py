"""The tools that are built on the client: the command line, and what its commands do."""
