"""`tensorflow.python`: the private modules that scripts import, as views of the public names."""
