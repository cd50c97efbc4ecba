"""The Optimizer base class and the standard optimizers."""
