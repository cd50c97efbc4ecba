"""TensorFlow 1.x programs, on a small distributed runtime."""
