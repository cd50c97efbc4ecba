"""Input pipelines: datasets and their iterators."""
