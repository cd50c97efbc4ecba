"""The NumPy kernels: the reference for what each op computes. All modules here are loaded."""
