"""How other processes reach a worker, and how it reaches them."""
