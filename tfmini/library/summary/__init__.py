"""What TensorBoard shows, and the files that carry it there."""
