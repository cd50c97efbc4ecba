"""What every op is built with: graphs, operations, tensors, shapes and scopes."""
