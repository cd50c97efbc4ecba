"""The target for GPUs: a program becomes one function of public JAX, which XLA compiles."""
