"""A task's GPUs, and the values that live on them. JAX is imported only once there is one."""
