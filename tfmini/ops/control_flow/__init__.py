"""Branches and loops, built in TensorFlow's 1.x form: Switch and Merge, and frames of them."""
