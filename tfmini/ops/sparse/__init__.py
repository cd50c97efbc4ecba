"""SparseTensor, and the ops on it. `tfmini.api.sparse` gives the same ops their shorter names."""

from tfmini.ops.sparse.arithmetic import *
from tfmini.ops.sparse.conversion import *
from tfmini.ops.sparse.structure import *
from tfmini.ops.sparse.tensor import *
