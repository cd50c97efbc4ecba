"""`tensorflow.examples`: the parts of TensorFlow's tutorials that scripts import."""

from tfmini.legacy.examples import tutorials as tutorials
