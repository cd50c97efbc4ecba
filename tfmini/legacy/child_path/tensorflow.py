"""What a child process of `tfmini run` finds on its PYTHONPATH when it imports TensorFlow."""

import sys

from tfmini.legacy.alias import install

del sys.modules[__name__]  # so that the alias can take the name `tensorflow`
install()
