"""Runs a TensorFlow 1.x script with no edit, or says what tfmini lacks for it."""
