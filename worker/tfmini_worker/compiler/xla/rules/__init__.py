"""What each primitive is in JAX."""
