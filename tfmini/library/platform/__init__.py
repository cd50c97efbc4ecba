"""What a script uses beside its graph: flags, logging, files and unit tests."""
