"""How calls and tensors get from one process to another. docs/cluster.md gives the protocol."""
