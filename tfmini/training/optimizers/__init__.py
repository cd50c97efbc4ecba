"""`tf.train.Optimizer` and the standard optimizers."""
