"""All that imitates older TensorFlow: `contrib`, old spellings, private modules and the alias."""
