"""The usual tags, which say what one of a SavedModel's graphs is for."""

GPU = "gpu"
SERVING = "serve"
TPU = "tpu"
TRAINING = "train"
