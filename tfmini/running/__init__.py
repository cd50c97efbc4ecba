"""Running a TensorFlow 1.x script with no edit: the `tensorflow` alias, and the bridges."""
