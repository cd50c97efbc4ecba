"""A folder with graphs, their signatures, and one checkpoint for them all."""
