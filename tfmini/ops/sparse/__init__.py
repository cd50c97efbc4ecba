"""SparseTensor, and the ops on it."""
