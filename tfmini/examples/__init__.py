"""`tensorflow.examples`: the parts of TensorFlow's tutorials that scripts import."""

from tfmini.examples import tutorials as tutorials
