"""What kernels can reach: variables, queues, TensorArrays, files, and who owns each."""
