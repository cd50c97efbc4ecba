"""The functions that build ops, by family, each with its gradient beside it."""
