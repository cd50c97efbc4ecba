"""The ops of neural networks: activations, convolutions, pooling, normalization and losses."""
