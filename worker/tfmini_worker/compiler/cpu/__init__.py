"""The CPU target: turns a program of primitives into a table of LLVM kernels, and runs it."""
