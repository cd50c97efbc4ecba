"""`tf.explain`: what the master would do with a step, as text or as a page."""
