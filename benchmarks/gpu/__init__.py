"""`make gpu-check`: the GPU against the CPU, and its speed beside JAX and PyTorch."""
