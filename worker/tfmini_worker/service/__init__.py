"""The worker service: it registers parts, runs them, and trades their tensors."""
