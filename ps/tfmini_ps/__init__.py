"""What a parameter server adds to a worker."""
