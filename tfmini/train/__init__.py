"""`tf.train`: optimizers, clusters, checkpoints and training loops."""
